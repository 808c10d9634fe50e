#pragma once

#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/formats/meaning.h"

namespace oncesink {

// A schema of Kafka Connect's, as far as it says what values mean.
struct ConnectType {
  // Reads the "schema" of an envelope.
  static ConnectType OfEnvelope(const Value& schema);
  // Reads a JSON Schema, to which Connect's converter adds its names.
  static ConnectType OfJsonSchema(const Value& schema);

  // Returns the JSON value with its parts as what they mean. It fails with bad data.
  absl::StatusOr<Value> Apply(const Value& json, ValueMaker& make, int depth = 0) const;

  std::string field;  // Its name in the struct around it.
  Meaning meaning;
  bool is_base64 = false;
  bool is_struct = false;
  std::vector<ConnectType> parts;  // A struct's fields, an array's item, or a map's key and value.
};

// Reads JSON, and unwraps it if it is {"schema": ..., "payload": ...}. One thread at a time uses
// it.
class ConnectJson {
 public:
  // The text must lie in the maker's arena. `unwrapped` is set if there was an envelope.
  absl::StatusOr<Value> Parse(std::string_view text, ValueMaker& make, bool& unwrapped);

 private:
  struct Known {
    std::string start;  // Of the text, up to the payload.
    ConnectType type;
  };

  std::optional<absl::StatusOr<Value>> ParseIfKnown(std::string_view text, ValueMaker& make);

  std::list<Known> known_;  // The one used last comes first.
  size_t known_bytes_ = 0;
};

}  // namespace oncesink
