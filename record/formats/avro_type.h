#pragma once

#include <deque>
#include <string>
#include <vector>

#include "record/formats/schema.h"

namespace oncesink {

// One type of a parsed Avro schema. It points to its parts, so it may be recursive.
struct AvroType {
  enum class Kind {
    kNull,
    kBoolean,
    kInt,
    kLong,
    kFloat,
    kDouble,
    kBytes,
    kString,
    kRecord,
    kEnum,
    kArray,
    kMap,
    kFixed,
    kUnion
  };

  Kind kind = Kind::kNull;
  Meaning meaning;
  bool nests_decimal = false;      // Avro's big-decimal: bytes that hold the digits and the scale.
  size_t size = 0;                 // Of a fixed.
  std::vector<std::string> names;  // A record's fields, or an enum's symbols.
  std::vector<const AvroType*> parts;  // A record's fields, a union's branches, or the one item.
};

// Parses each text, of which later ones may use the names of earlier ones. Returns the last's type,
// which lies in `types`.
absl::StatusOr<const AvroType*> ParseAvroTypes(absl::Span<const SchemaText> texts,
                                               std::deque<AvroType>& types);

}  // namespace oncesink
