#include "sinks/clickhouse/catalog.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "re2/re2.h"

namespace oncesink::clickhouse_sink {
namespace {

using table::TableName;

constexpr size_t kMostTablesReached = 200;

int64_t SettingOf(const TableInfo& table, std::string_view name, int64_t otherwise) {
  const size_t settings = table.engine_clause.rfind(" SETTINGS ");
  std::string text;
  if (settings == std::string::npos ||
      !RE2::PartialMatch(std::string_view(table.engine_clause).substr(settings),
                         RE2(absl::StrCat(" ", name, R"( = '?(\w+))")), &text))
    return otherwise;
  return text == "true" ? 1 : NumberIn(Value::String(text));
}

void ReadWindow(const ServerFacts& facts, TableInfo& table) {
  table.syncs_inserts = SettingOf(table, "fsync_after_insert", facts.syncs_inserts ? 1 : 0) != 0;
  if (!table.is_replicated()) {
    table.window = SettingOf(table, "non_replicated_deduplication_window", facts.plain_window);
    return;
  }
  table.window = SettingOf(table, "replicated_deduplication_window", facts.replicated_window);
  table.window_time = absl::Seconds(
      SettingOf(table, "replicated_deduplication_window_seconds", facts.replicated_window_seconds));
}

absl::Status LoadColumns(Server& server, TableInfo& table) {
  ASSIGN_OR_RETURN(const absl::Span<const Value> rows,
                   server.Select(absl::StrCat(
                       "SELECT name, type, default_kind, default_expression, "
                       "is_in_partition_key, is_in_sorting_key FROM system.columns "
                       "WHERE database = ",
                       QuoteText(table.name.schema), " AND table = ", QuoteText(table.name.name),
                       " ORDER BY position")));
  if (rows.empty()) return Unavailable("table ", table.name.shown(), " has just been dropped");
  for (const Value& row : rows) {
    const auto text = [&](size_t i) { return std::string(row.Item(i).text()); };
    table.columns.push_back(
        {text(0), text(1), text(2), text(3), NumberIn(row.Item(4)) > 0, NumberIn(row.Item(5)) > 0});
  }
  return absl::OkStatus();
}

// A replicated table numbers the parts of each partition by themselves, and a plain one all
// together.
absl::StatusOr<std::optional<TableInfo>> LoadTable(Server& server, const TableName& name) {
  ASSIGN_OR_RETURN(const ServerFacts* facts, server.Facts());
  const std::string database = QuoteText(name.schema);
  const std::string own = QuoteText(name.name);
  ASSIGN_OR_RETURN(
      const absl::Span<const Value> rows,
      server.Select(absl::StrCat(
          "SELECT toString(uuid), engine, engine_full, create_table_query, sorting_key, "
          "dependencies_database, dependencies_table, "
          "(SELECT [max(last), sum(last + 1), toInt64(sum(held))] FROM (SELECT "
          "max(max_block_number) AS last, sumIf(rows, active) AS held FROM system.parts "
          "WHERE database = ",
          database, " AND table = ", own, " GROUP BY partition_id)) FROM system.tables ",
          "WHERE database = ", database, " AND name = ", own)));
  if (rows.empty()) return std::nullopt;
  const Value& row = rows[0];
  const auto text = [&](size_t i) { return std::string(row.Item(i).text()); };
  TableInfo table = {name, text(0), text(1), text(2), text(3), text(4)};
  // A database of the engine Ordinary has no UUIDs.
  if (table.identity.find_first_not_of("0-") == std::string::npos) table.identity = InSql(name);
  for (size_t i = 0; i < row.Item(6).children().size(); ++i)
    table.readers.push_back(
        {std::string(row.Item(5).Item(i).text()), std::string(row.Item(6).Item(i).text())});
  std::ranges::sort(table.readers);
  table.part_counter = NumberIn(row.Item(7).Item(table.is_replicated() ? 1 : 0));
  table.is_empty = NumberIn(row.Item(7).Item(2)) == 0;
  ReadWindow(*facts, table);
  return table;
}

TableName ConsumeTableName(std::string_view& sql) {
  TableName name = {ConsumeWord(sql)};
  if (absl::ConsumePrefix(&sql, ".")) name.name = ConsumeWord(sql);
  return name;
}

TableName TargetOf(const TableInfo& view) {
  std::string_view sql = absl::StripPrefix(view.definition, "CREATE MATERIALIZED VIEW ");
  ConsumeTableName(sql);
  if (absl::ConsumePrefix(&sql, " UUID ")) ConsumeWord(sql);
  if (!sql.starts_with(" TO INNER UUID '") && absl::ConsumePrefix(&sql, " TO "))
    return ConsumeTableName(sql);
  const bool has_uuid = !view.identity.starts_with('`');
  return {view.name.schema, has_uuid ? ".inner_id." + view.identity : ".inner." + view.name.name};
}

}  // namespace

bool TableInfo::keeps_each_row() const {
  return absl::StripPrefix(absl::StripPrefix(engine, "Replicated"), "Shared") == "MergeTree";
}

absl::StatusOr<std::optional<Reach>> LoadReach(Server& server, const TableName& name,
                                               const Reach* earlier) {
  Reach reach;
  // Each is a table, and the view that leads to it.
  std::vector<std::pair<TableName, std::string>> to_load = {{name, ""}};
  for (size_t i = 0; i < to_load.size(); ++i) {
    const auto [next, view] = to_load[i];
    if (std::ranges::contains(reach.all, next, &TableInfo::name)) continue;
    if (reach.all.size() == kMostTablesReached)
      return NeedsOperator("an insert into ", name.shown(), " reaches more than ",
                           kMostTablesReached, " views and tables");
    ASSIGN_OR_RETURN(std::optional<TableInfo> table, LoadTable(server, next));
    if (!table && i == 0) return std::nullopt;
    if (!table)
      return Unavailable("inserts into ", name.shown(), " go on to ", next.shown(),
                         ", which is missing, or which this user may not see");
    table->view = view;
    const TableInfo* known = nullptr;
    if (earlier != nullptr && reach.all.size() < earlier->all.size())
      known = &earlier->all[reach.all.size()];
    if (known != nullptr && known->definition == table->definition) {
      table->columns = known->columns;
    } else if (!table->is_view()) {
      RETURN_IF_ERROR(LoadColumns(server, *table));
    }
    if (table->is_view()) to_load.emplace_back(TargetOf(*table), next.shown());
    for (const TableName& reader : table->readers) to_load.emplace_back(reader, "");
    reach.all.push_back(*std::move(table));
  }
  return reach;
}

}  // namespace oncesink::clickhouse_sink
