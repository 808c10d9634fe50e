#pragma once

#include <string>
#include <vector>

#include "base/arena.h"
#include "record/value.h"

namespace oncesink {

// Debezium's marker for a large column that has not changed, and that the event therefore lacks. It
// looks different in each type of column. It is thread-safe.
class UnavailableMarker {
 public:
  struct Row {
    Value known;
    Value unavailable;  // Absent if the row has no such column.
  };

  // Matches nothing.
  UnavailableMarker() = default;
  // With `is_hex`, bytes are spelled in hexadecimal.
  UnavailableMarker(const std::string& marker, bool is_hex);

  bool Matches(const Value& column) const;
  bool IsIn(const Value& row) const;
  Row Split(const Value& row, Arena& arena) const;

 private:
  bool IsMarkerText(std::string_view text) const;
  bool IsMarkerCodes(absl::Span<const Value> items) const;

  std::string marker_;
  std::vector<std::string> spellings_;  // Of the marker as a whole.
  std::string uuid_;
};

}  // namespace oncesink
