#pragma once

// A framing is how a serializer says which schema it wrote a key or a value with. We read
// Confluent's, and know the others only well enough to name them.

#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "base/header.h"

namespace oncesink {

enum class RecordPart { kKey, kValue };

// Data in Confluent's framing.
struct Frame {
  std::string_view id;  // 0 and a number of four bytes, or 1 and a GUID of sixteen.
  std::string_view data;
  std::optional<std::string_view> header_rest;  // What follows the ID, if that is in a header.
};

// Returns whether the bytes start as Confluent's prefix does.
bool StartsWithSchemaId(std::string_view bytes);

// Finds nothing in data that has a foreign framing, even if it starts as Confluent's prefix does.
std::optional<Frame> FindFrame(RecordPart part, std::string_view bytes,
                               absl::Span<const Header> headers);

// A framing that we do not read.
struct ForeignFraming {
  enum class Kind { kGluePrefix, kApicurioPrefix, kApicurioHeader };

  Kind kind;
  // A header says that the data is binary Avro, in which a number can look like JSON for another.
  bool is_binary_avro = false;

  // Names the framing, and says what to do about it.
  std::string_view reason() const;
};

std::optional<ForeignFraming> FindForeignFraming(RecordPart part, std::string_view bytes,
                                                 absl::Span<const Header> headers);

}  // namespace oncesink
