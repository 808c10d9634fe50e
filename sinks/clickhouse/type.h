#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "sinks/table/schema.h"

namespace oncesink::clickhouse_sink {

// A column's type, as far as its values go. Wrappers such as LowCardinality are left out, since the
// server adds them.
struct DataType {
  enum class Kind {
    kUnknown,  // So is a container of such a type.
    kBool,
    kInteger,
    kFloat,
    kDecimal,
    kString,
    kFixedString,
    kUuid,
    kDate,
    kDateTime,
    kEnum,
    kAddress,
    kJson,
    kNullable,
    kArray,
    kMap,  // Its one part is a tuple of the key and the value.
    kTuple,
  };

  // Takes what system.columns has.
  static DataType Parse(std::string_view text);
  static DataType NullableOf(DataType inner);

  bool can_be_nullable() const { return kind != Kind::kUnknown && kind < Kind::kJson; }
  table::ColumnKind column_kind() const;
  // Returns the kind of an array's innermost items.
  table::ColumnKind item_kind() const;

  Kind kind = Kind::kUnknown;
  std::string text;  // A Native block names it so.
  size_t width = 0;  // A value takes so many bytes, if that is fixed.
  bool is_signed = false;
  int32_t digits = 0;  // A decimal has so many in all.
  int32_t places = 0;  // A decimal or a time has so many after the point.
  std::optional<absl::TimeZone> zone;
  absl::flat_hash_map<std::string, int64_t> labels;
  std::vector<DataType> parts;
  std::vector<DataType> typed_paths;  // A JSON column may declare some.
  std::string name;                   // Such a path has one, and a part of a tuple may.

  // Native has a column as several streams, one after another: null marks, arrays' ends, values.
  size_t streams = 1;
  size_t json_streams = 0;
};

}  // namespace oncesink::clickhouse_sink
