#include "sinks/clickhouse/ddl.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "sinks/clickhouse/safety.h"

namespace oncesink::clickhouse_sink {
namespace {

std::string_view ScalarSql(DeclaredType type) {
  switch (type) {
    case DeclaredType::kBool:
      return "Bool";
    case DeclaredType::kInt16:
      return "Int16";
    case DeclaredType::kInt32:
      return "Int32";
    case DeclaredType::kInt64:
      return "Int64";
    case DeclaredType::kFloat:
      return "Float32";
    case DeclaredType::kDouble:
      return "Float64";
    case DeclaredType::kDecimal:
      return "Decimal(76, 38)";
    case DeclaredType::kUuid:
      return "UUID";
    case DeclaredType::kDate:
      return "Date32";
    case DeclaredType::kTimestamp:
    case DeclaredType::kInstant:
      return "DateTime64(6, 'UTC')";
    default:
      // The type JSON would drop a document's nulls, and takes only objects.
      return "String";
  }
}

std::string ColumnSql(const table::NewColumn& column, bool is_key) {
  const std::string_view scalar = ScalarSql(ItemOf(column.type));
  if (IsArray(column.type))
    return absl::StrCat(QuoteName(column.name), " Array(Nullable(", scalar, "))");
  return absl::StrCat(QuoteName(column.name), is_key ? " " : " Nullable(", scalar,
                      is_key ? "" : ")");
}

// The engine takes only an unsigned integer or a time.
std::string VersionSql(const table::NewColumn& column) {
  if (ScalarSql(column.type).starts_with("Date"))
    return QuoteName(column.name) + " DateTime64(6, 'UTC')";
  return QuoteName(column.name) + " UInt64";
}

}  // namespace

std::string CreateTableSql(const table::TableName& name, const table::TableConfig& config,
                           table::NewTable table) {
  std::vector<std::string> columns;
  std::string version;
  std::string deleted;
  for (const table::NewColumn& column : table.columns) {
    if (absl::EqualsIgnoreCase(column.name, config.version.value_or(""))) {
      version = QuoteName(column.name);
      columns.push_back(VersionSql(column));
    } else if (absl::EqualsIgnoreCase(column.name, config.soft_delete.value_or(""))) {
      deleted = QuoteName(column.name);
      columns.push_back(deleted + " UInt8");
    } else {
      columns.push_back(ColumnSql(column, std::ranges::contains(table.key, column.name)));
    }
  }
  std::string engine = "MergeTree";
  if (config.mode == table::Mode::kUpsert) {
    // The engine wants a version. Where all are equal, the row that came last wins.
    if (version.empty()) columns.push_back((version = "_version") + " UInt8 MATERIALIZED 0");
    if (deleted.empty()) columns.push_back((deleted = "_deleted") + " UInt8");
    engine = absl::StrCat("ReplacingMergeTree(", version, ", ", deleted, ")");
  }
  for (std::string& key : table.key) key = QuoteName(key);
  return absl::StrCat("CREATE TABLE IF NOT EXISTS ", InSql(name), " (",
                      absl::StrJoin(columns, ", "), ") ENGINE = ", engine, " ORDER BY ",
                      table.key.empty() ? "tuple(" : "(", absl::StrJoin(table.key, ", "),
                      ") SETTINGS non_replicated_deduplication_window = ", kAdvisedWindow,
                      ", fsync_after_insert = 1, fsync_part_directory = 1");
}

std::string AddColumnsSql(const table::TableName& name,
                          absl::Span<const table::NewColumn> columns) {
  const auto add = [](std::string* out, const table::NewColumn& column) {
    absl::StrAppend(out, "ADD COLUMN IF NOT EXISTS ", ColumnSql(column, /*is_key=*/false));
  };
  return absl::StrCat("ALTER TABLE ", InSql(name), " ", absl::StrJoin(columns, ", ", add));
}

}  // namespace oncesink::clickhouse_sink
