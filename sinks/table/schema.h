// What a store's catalog says about a table, as far as mapping records to it needs.
#pragma once

#include <string>
#include <vector>

#include "sinks/table/table_name.h"

namespace oncesink::table {

// What a column holds, whatever its store calls the type.
enum class ColumnKind {
  kBoolean,
  kInteger,
  kFloat,
  kDecimal,
  kOtherNumber,  // Money is one.
  kText,         // An enum is too.
  kJson,
  kUuid,
  kBytes,
  kBits,
  kDate,
  kTimestamp,
  kTimeOfDay,
  kInterval,
  kAddress,
  kMap,
  kArray,
  kOther,
};

inline bool IsTimeKind(ColumnKind kind) {
  using enum ColumnKind;
  return kind == kDate || kind == kTimestamp || kind == kTimeOfDay || kind == kInterval;
}

struct Column {
  // Returns whether it holds dates, times or intervals, or an array of them.
  bool holds_times() const { return IsTimeKind(kind == ColumnKind::kArray ? item_kind : kind); }

  std::string name;
  std::string declared_type;  // Messages name the type so.
  ColumnKind kind = ColumnKind::kOther;
  ColumnKind item_kind = ColumnKind::kOther;  // An array's innermost items are of this kind.
  bool not_null = false;
  bool has_default = false;
  bool generated = false;
};

struct UniqueIndex {
  std::vector<size_t> columns;  // These are places in the table's columns, in order.
  bool primary = false;
  bool finds_rows = false;  // An upsert can use it to find the row that it replaces.
};

// A table, as it was when the catalog was last read.
struct Schema {
  TableName name;
  std::vector<Column> columns;
  std::vector<UniqueIndex> unique_indexes;
};

}  // namespace oncesink::table
