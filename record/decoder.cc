#include "record/decoder.h"

#include <array>

#include "base/text.h"
#include "record/decimal.h"
#include "record/envelopes/cloudevents.h"

namespace oncesink {
namespace {

// A magic byte, and then a number or a GUID. Zero if the bytes do not start so.
size_t IdSize(std::string_view bytes) {
  const size_t size = bytes.starts_with('\0') ? 5 : bytes.starts_with('\1') ? 17 : 0;
  return bytes.size() >= size ? size : 0;
}

}  // namespace

Decoder::Decoder(const DecoderConfig& config, SchemaSource* schemas)
    : envelope_(config.envelope),
      schemas_(schemas),
      key_{config.key, "__key_schema_id", /*is_key=*/true},
      value_{config.value, "__value_schema_id"} {
  if (envelope_ == EnvelopeKind::kDebezium) debezium_.emplace(config.debezium);
}

std::optional<Decoder::Framed> Decoder::FrameOf(const Part& part,
                                                std::optional<std::string_view> bytes,
                                                const Record& record) const {
  if (schemas_ == nullptr || !bytes || part.format == Format::kText ||
      part.format == Format::kBytes)
    return std::nullopt;
  for (size_t i = record.headers.size(); i-- > 0;) {
    if (record.headers[i].name != part.schema_header) continue;
    const std::string_view header = record.headers[i].value.value_or("");
    if (const size_t size = IdSize(header))
      return Framed{header.substr(0, size), *bytes, header.substr(size)};
    break;
  }
  const size_t size = IdSize(*bytes);
  // No schema has the ID 0, but a number that Java has written as a key often starts so.
  if (size == 0 ||
      (part.is_key && part.format == Format::kAuto && bytes->find_first_not_of('\0') >= size))
    return std::nullopt;
  return Framed{bytes->substr(0, size), bytes->substr(size)};
}

absl::Status Decoder::Prepare(const Record& record) {
  if (schemas_ == nullptr) return absl::OkStatus();
  // So that a schema that was unknown is asked for again.
  for (Part* part : {&key_, &value_}) {
    if (!part->schema.ok()) part->id.clear();
  }
  RETURN_IF_ERROR(Prepare(key_, record.key_bytes, record));
  return Prepare(value_, record.value_bytes, record);
}

absl::Status Decoder::Prepare(Part& part, std::optional<std::string_view> bytes,
                              const Record& record) {
  const std::optional<Framed> framed = FrameOf(part, bytes, record);
  if (!framed || framed->id == part.id) return absl::OkStatus();
  absl::StatusOr<std::shared_ptr<const Schema>> schema = schemas_->Find(framed->id);
  if (!schema.ok() && !IsBadData(schema.status())) return schema.status();
  part.id = framed->id;
  part.schema = std::move(schema);
  return absl::OkStatus();
}

absl::StatusOr<bool> Decoder::Decode(Record& record, Arena& arena) {
  if (record.key_bytes.value_or("").size() + record.value_bytes.value_or("").size() >
      kMaxRecordBytes)
    return BadData("the record is larger than ", kMaxRecordBytes >> 20, " MiB");
  if (schemas_ != nullptr) {
    RETURN_IF_ERROR(Prepare(key_, record.key_bytes, record));
    RETURN_IF_ERROR(Prepare(value_, record.value_bytes, record));
  }
  ValueMaker make(arena, json_);
  const absl::StatusOr<Value> key = DecodeKey(record, make);
  if (!key.ok()) return At("key", key.status());
  record.key = *key;

  const absl::StatusOr<Value> value = DecodeValue(record, make);
  if (!value.ok()) return At("value", value.status());
  record.value = *value;

  if (debezium_) return debezium_->Open(record, arena);
  if (envelope_ == EnvelopeKind::kCloudEvents)
    RETURN_IF_ERROR(cloudevents::Open(record, arena, json_));
  return true;
}

absl::StatusOr<Value> Decoder::DecodeKey(Record& record, ValueMaker& make) {
  if (!record.key_bytes) return Value::Null();
  const std::string_view bytes = *record.key_bytes;
  if (const std::optional<Framed> framed = FrameOf(key_, bytes, record)) {
    record.key_is_verbatim = false;
    absl::StatusOr<Value> key = DecodeFramed(key_, *framed, make);
    if (key.ok() || key_.format != Format::kAuto) return key;
    return BadData(key.status().message(), "; if keys are plain binary, set format.key to bytes");
  }
  bool unwrapped = false;
  if (key_.format != Format::kAuto) return DecodePlain(key_.format, bytes, make, unwrapped);

  if (IsJsonNumber(bytes)) return Value::Number(bytes);
  if (bytes.starts_with('{') || bytes.starts_with('[') || bytes.starts_with('"')) {
    absl::StatusOr<Value> json = connect_.Parse(bytes, make, unwrapped);
    record.key_is_verbatim = !unwrapped;
    if (json.ok() || unwrapped) return json;
  }
  return Value::StringOrBytes(bytes);
}

absl::StatusOr<Value> Decoder::DecodeValue(Record& record, ValueMaker& make) {
  if (!record.value_bytes) return Value::Null();
  const std::string_view bytes = *record.value_bytes;
  if (const std::optional<Framed> framed = FrameOf(value_, bytes, record)) {
    record.is_verbatim = false;
    return DecodeFramed(value_, *framed, make);
  }
  Format format = value_.format;
  if (envelope_ == EnvelopeKind::kCloudEvents) {
    if (cloudevents::IsStructured(record)) format = Format::kJson;
    if (format == Format::kAuto && cloudevents::HasOtherData(record)) {
      record.is_verbatim = false;
      return Value::StringOrBytes(bytes);
    }
  }
  bool unwrapped = false;
  absl::StatusOr<Value> value = DecodePlain(format, bytes, make, unwrapped);
  record.is_verbatim = !unwrapped;
  // Connect takes a null payload for a tombstone, and has written them so.
  record.deletes = unwrapped && value.ok() && value->is_nullish();
  if (!value.ok() && schemas_ == nullptr && bytes.starts_with('\0') && IdSize(bytes) > 0)
    return BadData("it starts as data with a registry's schema does; set schema_registry.url");
  return value;
}

absl::StatusOr<Value> Decoder::DecodePlain(Format format, std::string_view bytes, ValueMaker& make,
                                           bool& unwrapped) {
  switch (format) {
    case Format::kAuto:
      return connect_.Parse(bytes, make, unwrapped);
    case Format::kJson:
      return json_.Parse(bytes, make.arena());
    case Format::kText:
      if (!IsUtf8(bytes)) return BadData("not valid UTF-8");
      return Value::String(bytes);
    case Format::kBytes:
      return Value::Bytes(bytes);
    case Format::kAvro:
    case Format::kProtobuf:
      return BadData(
          "it has no schema ID, as a prefix or in a header; only data from a registry's serializer "
          "can be read");
  }
  std::unreachable();
}

absl::StatusOr<Value> Decoder::DecodeFramed(const Part& part, const Framed& framed,
                                            ValueMaker& make) {
  RETURN_IF_ERROR(part.schema.status());
  const Schema& schema = **part.schema;
  constexpr std::array kFormats = {std::pair{Format::kAvro, "Avro"},
                                   std::pair{Format::kProtobuf, "Protobuf"},
                                   std::pair{Format::kJson, "JSON"}};
  const auto& [format, name] = kFormats.at(std::to_underlying(schema.type()));
  if (part.format != Format::kAuto && part.format != format)
    return BadData("its schema is ", name, ", and the format is another; set it to auto");
  make.arena().Hold(*part.schema);
  return schema.Decode(framed.data, framed.header_rest, make);
}

}  // namespace oncesink
