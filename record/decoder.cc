#include "record/decoder.h"

#include "base/text.h"
#include "record/decimal.h"

namespace oncesink {

absl::Status Decoder::Decode(Record& record, Arena& arena) {
  if (record.key_bytes.value_or("").size() + record.value_bytes.value_or("").size() >
      kMaxRecordBytes) {
    return BadData("the record is larger than ", kMaxRecordBytes >> 20, " MiB");
  }
  const absl::StatusOr<Value> key = key_format_ == Format::kAuto && record.key_bytes
                                        ? GuessKey(*record.key_bytes, arena)
                                        : DecodeAs(key_format_, record.key_bytes, arena);
  if (!key.ok()) return At("key", key.status());
  record.key = *key;

  const absl::StatusOr<Value> value = DecodeAs(value_format_, record.value_bytes, arena);
  if (!value.ok()) return At("value", value.status());
  record.value = *value;
  return absl::OkStatus();
}

absl::StatusOr<Value> Decoder::DecodeAs(Format format, std::optional<std::string_view> bytes,
                                        Arena& arena) {
  if (!bytes) return Value::Null();
  switch (format) {
    case Format::kBytes:
      return Value::Bytes(*bytes);
    case Format::kText:
      if (!IsUtf8(*bytes)) return BadData("not valid UTF-8");
      return Value::String(*bytes);
    case Format::kAuto:
    case Format::kJson:
      break;
  }
  return json_.Parse(*bytes, arena);
}

Value Decoder::GuessKey(std::string_view bytes, Arena& arena) {
  if (IsJsonNumber(bytes)) return Value::Number(bytes);
  if (bytes.starts_with('{') || bytes.starts_with('[') || bytes.starts_with('"')) {
    if (const absl::StatusOr<Value> json = json_.Parse(bytes, arena); json.ok()) return *json;
  }
  return Value::StringOrBytes(bytes);
}

}  // namespace oncesink
