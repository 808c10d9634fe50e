#include "sinks/clickhouse/binding.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/hash.h"

namespace oncesink::clickhouse_sink {
namespace {

// Returns the columns among the engine's arguments: the version, and then is_deleted.
std::vector<std::string> EngineColumns(const TableInfo& table) {
  std::vector<std::string> names;
  std::string_view sql = absl::StripPrefix(table.engine_clause, table.engine);
  for (bool has_more = absl::ConsumePrefix(&sql, "("); has_more;
       has_more = absl::ConsumePrefix(&sql, ", ")) {
    // A replicated table first has two texts.
    const bool is_text = sql.starts_with('\'');
    std::string word = ConsumeWord(sql);
    if (!is_text && !word.empty()) names.push_back(std::move(word));
  }
  return names;
}

absl::Status FitToAppending(const TableInfo& table, table::TableConfig& config) {
  config.mode = table::Mode::kInsert;
  const char* key = nullptr;
  if (config.on_tombstone == table::OnTombstone::kDelete) key = "on_tombstone";
  if (config.soft_delete) key = "soft_delete";
  if (config.version) key = "version";
  if (key == nullptr) return absl::OkStatus();
  return BadData("sink.", key, " needs a ReplacingMergeTree, and table ", table.name.shown(),
                 " is a ", table.engine);
}

absl::Status FitToReplacing(Binding& binding) {
  const TableInfo& table = binding.table();
  table::TableConfig& config = binding.config;
  std::vector<std::string> named = EngineColumns(table);
  named.resize(2);
  if (table.sorting_key.empty())
    return BadData("table ", table.name.shown(),
                   " is a ReplacingMergeTree with no sorting key, so each row would replace all");
  if (config.version && !absl::EqualsIgnoreCase(*config.version, named[0]))
    return BadData("sink.version is ", *config.version, ", but the engine of table ",
                   table.name.shown(), " has ", named[0].empty() ? "no version" : named[0],
                   "; an engine cannot be altered, so name that one, or use a new table");
  // One with a default is left to the server, unless the config says where it comes from.
  const auto version = std::ranges::find(table.columns, named[0], &ColumnInfo::name);
  if (version != table.columns.end() &&
      (version->default_kind.empty() || config.SelectorOf(named[0]) != nullptr))
    config.version = named[0];
  binding.has_own_versions =
      version != table.columns.end() && !config.version && version->default_expression != "0";
  const auto deleted = std::ranges::find(table.columns, named[1], &ColumnInfo::name);
  if (!config.soft_delete && deleted != table.columns.end() && !deleted->is_computed())
    config.soft_delete = named[1];
  binding.hides_deleted =
      config.soft_delete && absl::EqualsIgnoreCase(*config.soft_delete, named[1]);
  return absl::OkStatus();
}

bool DecidesExpiry(const TableInfo& table, const ColumnInfo& column) {
  std::string_view clause = table.engine_clause;
  clause = clause.substr(0, clause.rfind(" SETTINGS "));
  const size_t start = clause.find(" TTL ");
  if (start == std::string_view::npos) return false;
  return std::ranges::any_of(SplitArguments(clause.substr(start)), [&](std::string_view rule) {
    return Mentions(rule, column.name) && !rule.contains(" TO ") && !rule.contains(" RECOMPRESS ");
  });
}

WireColumn WireColumnOf(const ColumnInfo& info) {
  using enum WireColumn::IfAbsent;
  WireColumn column = {DataType::Parse(info.type)};
  column.sent_type = column.type;
  const bool is_known = column.type.kind != DataType::Kind::kUnknown;
  const std::string& expression = info.default_expression;
  const bool is_zero_anyway =
      expression.empty() || expression == "NULL" || expression == "[]" || expression == "map()";
  if (!is_known || info.is_computed()) {
    column.if_absent = kLeaveOut;
  } else if (!is_zero_anyway) {
    column.if_absent = column.type.can_be_nullable() ? kNull : kLeaveOut;
    if (column.if_absent == kNull) column.sent_type = DataType::NullableOf(column.type);
  }
  column.can_be_compared = is_known && !info.is_computed() && info.default_kind != "EPHEMERAL" &&
                           column.type.json_streams == 0;
  return column;
}

}  // namespace

std::string DefinitionHash(const Reach& reach) {
  std::string all;
  for (const TableInfo& table : reach.all) absl::StrAppend(&all, table.identity, table.definition);
  return ShortHash(all);
}

absl::StatusOr<std::shared_ptr<const Binding>> Binding::Make(const table::TableConfig& written,
                                                             const SinkContext& context,
                                                             Reach reach) {
  auto binding = std::make_shared<Binding>();
  binding->definition_hash = DefinitionHash(reach);
  binding->reach = std::move(reach);
  binding->config = written;
  binding->config.key.clear();
  const TableInfo& table = binding->table();
  RETURN_IF_ERROR(table.replaces_rows() ? FitToReplacing(*binding)
                                        : FitToAppending(table, binding->config));

  table::Schema schema = {table.name};
  table::UniqueIndex key = {.primary = true, .finds_rows = true};
  for (const ColumnInfo& info : table.columns) {
    if (info.is_in_sorting_key) key.columns.push_back(schema.columns.size());
    WireColumn& column = binding->columns.emplace_back(WireColumnOf(info));
    column.first_stream =
        std::exchange(binding->streams, binding->streams + column.sent_type.streams);
    if (table.replaces_rows() && !info.is_in_sorting_key && !info.is_computed()) {
      column.chooses_partition = info.is_in_partition_key;
      column.chooses_expiry = DecidesExpiry(table, info);
    }
    if (const size_t dot = info.name.find('.');
        dot != std::string::npos && column.type.kind == DataType::Kind::kArray)
      binding->nested[info.name.substr(0, dot)].push_back(schema.columns.size());
    schema.columns.push_back({.name = info.name,
                              .declared_type = info.type,
                              .kind = column.type.column_kind(),
                              .item_kind = column.type.item_kind(),
                              .not_null = column.type.kind != DataType::Kind::kNullable,
                              .has_default = !info.default_kind.empty(),
                              .generated = info.is_computed()});
  }
  for (const ColumnInfo& info : table.columns) binding->nested.erase(info.name);
  if (table.replaces_rows()) schema.unique_indexes = {std::move(key)};
  ASSIGN_OR_RETURN(binding->mapping,
                   table::Mapping::Make(binding->config, context, std::move(schema)));
  return binding;
}

std::optional<size_t> Binding::ColumnOf(Selector::Root root) const {
  for (size_t i = 0; i < columns.size(); ++i) {
    const Selector* selector = mapping.selectors[i];
    if (selector != nullptr && selector->root() == root && selector->is_whole() &&
        columns[i].can_be_compared)
      return i;
  }
  return std::nullopt;
}

}  // namespace oncesink::clickhouse_sink
