#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/arena.h"
#include "base/status.h"
#include "record/envelopes/debezium.h"
#include "record/formats/connect.h"
#include "record/formats/framing.h"
#include "record/formats/schema.h"
#include "record/json.h"
#include "record/record.h"

namespace oncesink {

enum class Format { kAuto, kJson, kText, kBytes, kInt, kLong, kAvro, kProtobuf };
inline bool IsInteger(Format format) { return format == Format::kInt || format == Format::kLong; }
// Returns whether it gives one value, with no fields.
inline bool IsScalar(Format format) {
  return format == Format::kText || format == Format::kBytes || IsInteger(format);
}

enum class EnvelopeKind { kNone, kDebezium, kCloudEvents };

// The config's `format` object.
struct DecoderConfig {
  Format key = Format::kAuto;
  Format value = Format::kAuto;
  EnvelopeKind envelope = EnvelopeKind::kNone;
  DebeziumConfig debezium;
  bool bytes_are_hex = false;         // Inside JSON strings. Otherwise they are base64.
  std::vector<Selector> json_fields;  // The shallowest first.
};

// Turns a record's bytes into its key and value. One thread at a time uses it.
class Decoder {
 public:
  // `schemas` is null where there is no registry.
  explicit Decoder(const DecoderConfig& config, SchemaSource* schemas = nullptr);

  // Gets the schemas that the record needs. Unavailable, as SchemaSource::Find is, until it has
  // them.
  absl::Status Prepare(const Record& record);

  // The record's bytes must lie in `arena`. Returns whether the record is to be delivered, which
  // its envelope may deny. It fails with bad data, for an event that needs an operator, and as
  // Prepare does unless that has just succeeded.
  absl::StatusOr<bool> Decode(Record& record, Arena& arena);

 private:
  // The key or the value.
  struct Part {
    Format format;
    RecordPart which;
    // Of the last record that had a frame.
    std::string id;
    std::string topic;
    absl::StatusOr<std::shared_ptr<const Schema>> schema = Unavailable("");
  };

  std::optional<Frame> FrameOf(const Part& part, std::optional<std::string_view> bytes,
                               const Record& record) const;
  absl::Status Prepare(Part& part, std::optional<std::string_view> bytes, const Record& record);
  absl::StatusOr<bool> OpenEnvelope(Record& record, Arena& arena);
  absl::StatusOr<Value> DecodeKey(Record& record, ValueMaker& make);
  absl::StatusOr<Value> GuessKey(Record& record, ValueMaker& make);
  absl::StatusOr<Value> DecodeValue(Record& record, ValueMaker& make);
  absl::StatusOr<Value> DecodePlain(Format format, std::string_view bytes, ValueMaker& make,
                                    bool& unwrapped);
  static absl::StatusOr<Value> DecodeFramed(const Part& part, const Frame& frame, ValueMaker& make);

  const EnvelopeKind envelope_;
  SchemaSource* const schemas_;
  Part key_;
  Part value_;
  JsonParser json_;
  ConnectJson connect_;
  const Debezium debezium_;
  const std::vector<Selector> json_fields_;
};

}  // namespace oncesink
