#include "sinks/postgres/ddl.h"

#include <array>

#include "absl/strings/str_join.h"
#include "clients/postgres/wire.h"

namespace oncesink::postgres_sink {
namespace {

std::string DefinitionOf(const table::NewColumn& column) {
  constexpr std::array kNames = {
      "",        "boolean",   "smallint",    "integer",  "bigint", "real",  "double precision",
      "numeric", "text",      "bytea",       "uuid",     "varbit", "date",  "time",
      "timetz",  "timestamp", "timestamptz", "interval", "jsonb",  "jsonb", "jsonb"};
  static_assert(kNames.size() == std::to_underlying(DeclaredType::kStructure) + 1);
  return absl::StrCat(postgres::QuoteName(column.name), " ",
                      kNames.at(std::to_underlying(ItemOf(column.type))),
                      IsArray(column.type) ? "[]" : "");
}

}  // namespace

std::vector<std::string> CreateTableSql(const TableName& name, const table::NewTable& table) {
  if (table.columns.empty()) return {};
  std::vector<std::string> parts;
  parts.reserve(table.columns.size() + 1);
  for (const table::NewColumn& column : table.columns) parts.push_back(DefinitionOf(column));
  const auto quote = [](std::string* out, const std::string& column) {
    *out += postgres::QuoteName(column);
  };
  if (!table.key.empty())
    parts.push_back(absl::StrCat("PRIMARY KEY (", absl::StrJoin(table.key, ", ", quote), ")"));
  std::vector<std::string> statements = {absl::StrCat("CREATE TABLE IF NOT EXISTS ", InSql(name),
                                                      " (", absl::StrJoin(parts, ", "), ")")};
  if (!table.index.empty()) {
    statements.push_back(absl::StrCat("CREATE INDEX ON ", InSql(name), " (",
                                      absl::StrJoin(table.index, ", ", quote), ")"));
  }
  return statements;
}

std::string AddColumnsSql(const TableName& name, absl::Span<const table::NewColumn> columns) {
  if (columns.empty()) return "";
  const auto add = [](std::string* out, const table::NewColumn& column) {
    absl::StrAppend(out, "ADD COLUMN IF NOT EXISTS ", DefinitionOf(column));
  };
  return absl::StrCat("ALTER TABLE ", InSql(name), " ", absl::StrJoin(columns, ", ", add));
}

}  // namespace oncesink::postgres_sink
