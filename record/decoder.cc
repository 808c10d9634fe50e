#include "record/decoder.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "base/bytes.h"
#include "base/text.h"
#include "record/decimal.h"
#include "record/envelopes/cloudevents.h"
#include "record/json_fields.h"

namespace oncesink {
namespace {

bool MayBeFramed(Format format) { return !IsScalar(format); }

template <typename Integer>
absl::StatusOr<Value> DecodeInteger(std::string_view bytes, DeclaredType type, ValueMaker& make) {
  if (bytes.size() != sizeof(Integer)) {
    return BadData("it has ", bytes.size(),
                   " bytes; an int has 4 and a long 8, and digits are read by format auto");
  }
  return make.Integer(LoadBigEndian<Integer>(bytes.data()), {type});
}

// Whether data with a foreign framing was read all the same. Apicurio's headers also go with plain
// JSON, and a stream processor may have passed them on from its input.
bool IsPlainJson(const absl::StatusOr<Value>& parsed, const ForeignFraming& framing) {
  if (!parsed.ok()) return false;
  return !framing.is_binary_avro || parsed->kind() == Value::Kind::kObject ||
         parsed->kind() == Value::Kind::kArray;
}

// For data that has failed to decode under what looked like Confluent's prefix.
absl::Status CheckNotForeign(RecordPart part, const Frame& frame, const Record& record) {
  const std::optional<ForeignFraming> foreign = FindForeignFraming(part, "", record.headers);
  return foreign && !frame.header_rest ? BadData(foreign->reason()) : absl::OkStatus();
}

}  // namespace

Decoder::Decoder(const DecoderConfig& config, SchemaSource* schemas)
    : envelope_(config.envelope),
      schemas_(schemas),
      key_{config.key, RecordPart::kKey},
      value_{config.value, RecordPart::kValue},
      debezium_(config.debezium, config.bytes_are_hex),
      json_fields_(config.json_fields) {}

std::optional<Frame> Decoder::FrameOf(const Part& part, std::optional<std::string_view> bytes,
                                      const Record& record) const {
  if (schemas_ == nullptr || !bytes || !MayBeFramed(part.format)) return std::nullopt;
  std::optional<Frame> frame = FindFrame(part.which, *bytes, record.headers);
  // No schema has the ID 0, but a number that Java has written as a key often starts so.
  if (frame && !frame->header_rest && part.which == RecordPart::kKey &&
      part.format == Format::kAuto && frame->id.find_first_not_of('\0') == std::string_view::npos)
    return std::nullopt;
  return frame;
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
  const std::optional<Frame> frame = FrameOf(part, bytes, record);
  if (!frame) return absl::OkStatus();
  const std::string& topic = record.partition->topic;
  if (frame->id == part.id && topic == part.topic) return absl::OkStatus();
  absl::StatusOr<std::shared_ptr<const Schema>> schema = schemas_->Find(
      frame->id, absl::StrCat(topic, part.which == RecordPart::kKey ? "-key" : "-value"));
  if (!schema.ok() && !IsBadData(schema.status())) return schema.status();
  part.id = frame->id;
  part.topic = topic;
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

  absl::StatusOr<bool> wanted = OpenEnvelope(record, arena);
  if (!wanted.value_or(false) || json_fields_.empty()) return wanted;
  if (absl::Status status = ParseJsonFields(json_fields_, record, arena, json_); !status.ok()) {
    // No filter may take the record for one that lacks those fields.
    record.key = record.value = {};
    return status;
  }
  // The value may have become a row only now.
  if (record.envelope == nullptr) RETURN_IF_ERROR(debezium_.OpenFlattened(record, arena));
  return true;
}

absl::StatusOr<bool> Decoder::OpenEnvelope(Record& record, Arena& arena) {
  switch (envelope_) {
    case EnvelopeKind::kDebezium:
      return debezium_.Open(record, arena, json_);
    case EnvelopeKind::kCloudEvents:
      RETURN_IF_ERROR(cloudevents::Open(record, arena, json_));
      return true;
    case EnvelopeKind::kNone:
      RETURN_IF_ERROR(debezium_.OpenFlattened(record, arena));
      return true;
  }
  std::unreachable();
}

absl::StatusOr<Value> Decoder::DecodeKey(Record& record, ValueMaker& make) {
  if (!record.key_bytes) return Value::Null();
  const std::string_view bytes = *record.key_bytes;
  constexpr std::string_view kIfBinary = "; if keys are plain binary, set format.key to bytes";
  if (const std::optional<Frame> frame = FrameOf(key_, bytes, record)) {
    record.key_is_verbatim = false;
    absl::StatusOr<Value> key = DecodeFramed(key_, *frame, make);
    if (!key.ok()) RETURN_IF_ERROR(CheckNotForeign(RecordPart::kKey, *frame, record));
    if (key.ok() || key_.format != Format::kAuto) return key;
    return BadData(key.status().message(), kIfBinary);
  }
  const std::optional<ForeignFraming> foreign =
      FindForeignFraming(RecordPart::kKey, bytes, record.headers);
  bool unwrapped = false;
  if (key_.format != Format::kAuto) {
    absl::StatusOr<Value> key = DecodePlain(key_.format, bytes, make, unwrapped);
    record.key_is_verbatim = !IsInteger(key_.format);
    if (foreign && MayBeFramed(key_.format) && !IsPlainJson(key, *foreign))
      return BadData(foreign->reason());
    return key;
  }
  // Where values are taken as they are, so are keys.
  if (!foreign || value_.format == Format::kBytes) return GuessKey(record, make);
  switch (foreign->kind) {
    case ForeignFraming::Kind::kApicurioHeader:
      if (IsPlainJson(json_.Parse(bytes, make.arena()), *foreign)) break;
      // Avro and Protobuf start with a length or a tag, which is seldom a letter's code.
      if (!foreign->is_binary_avro && IsUtf8(bytes) &&
          std::ranges::none_of(bytes, absl::ascii_iscntrl))
        break;
      return BadData(foreign->reason(), kIfBinary);
    case ForeignFraming::Kind::kGluePrefix:
      // A hash may start so. Only with a registry must binary keys be declared.
      if (schemas_ == nullptr) break;
      return BadData(foreign->reason(), kIfBinary);
    case ForeignFraming::Kind::kApicurioPrefix:
      // Two numbers that Java has written start so, as in a key of Kafka Streams' windows.
      break;
  }
  return GuessKey(record, make);
}

absl::StatusOr<Value> Decoder::GuessKey(Record& record, ValueMaker& make) {
  const std::string_view bytes = record.key_bytes.value_or("");
  bool unwrapped = false;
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
  if (const std::optional<Frame> frame = FrameOf(value_, bytes, record)) {
    record.is_verbatim = false;
    absl::StatusOr<Value> value = DecodeFramed(value_, *frame, make);
    if (!value.ok()) RETURN_IF_ERROR(CheckNotForeign(RecordPart::kValue, *frame, record));
    return value;
  }
  const std::optional<ForeignFraming> foreign =
      FindForeignFraming(RecordPart::kValue, bytes, record.headers);
  Format format = value_.format;
  if (envelope_ == EnvelopeKind::kCloudEvents) {
    if (cloudevents::IsStructured(record)) format = Format::kJson;
    if (format == Format::kAuto && cloudevents::HasOtherData(record)) {
      if (foreign && schemas_ != nullptr && StartsWithSchemaId(bytes))
        return BadData(foreign->reason());
      record.is_verbatim = false;
      return Value::StringOrBytes(bytes);
    }
  }
  bool unwrapped = false;
  absl::StatusOr<Value> value = DecodePlain(format, bytes, make, unwrapped);
  if (foreign && MayBeFramed(format) && !unwrapped && !IsPlainJson(value, *foreign))
    return BadData(foreign->reason());
  record.is_verbatim = !unwrapped && !IsInteger(format);
  // Connect takes a null payload for a tombstone, and has written them so.
  record.deletes = unwrapped && value.ok() && value->is_nullish();
  if (!value.ok() && !IsInteger(format) && schemas_ == nullptr && bytes.starts_with('\0') &&
      StartsWithSchemaId(bytes))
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
    case Format::kInt:
      return DecodeInteger<int32_t>(bytes, DeclaredType::kInt32, make);
    case Format::kLong:
      return DecodeInteger<int64_t>(bytes, DeclaredType::kInt64, make);
    case Format::kAvro:
    case Format::kProtobuf:
      return BadData(
          "it has no schema ID, as a prefix or in a header; only data from a registry's serializer "
          "can be read");
  }
  std::unreachable();
}

absl::StatusOr<Value> Decoder::DecodeFramed(const Part& part, const Frame& frame,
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
  return schema.Decode(frame.data, frame.header_rest, make);
}

}  // namespace oncesink
