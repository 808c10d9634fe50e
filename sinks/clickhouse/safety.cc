#include "sinks/clickhouse/safety.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "re2/re2.h"

namespace oncesink::clickhouse_sink {
namespace {

// A busy connector writes this many parts while it waits for a dead worker's session to end.
constexpr int64_t kSmallWindow = 1000;

// Returns the column from which this one gets a default that differs from one insert to the next.
const ColumnInfo* FindUnstableDefault(const TableInfo& table, const ColumnInfo& column) {
  std::vector<const ColumnInfo*> reached = {&column};
  for (size_t i = 0; i < reached.size(); ++i) {
    const std::string& expression = reached[i]->default_expression;
    if (AsksClockOrChance(expression)) return reached[i];
    for (const ColumnInfo& other : table.columns) {
      if (Mentions(expression, other.name) && !std::ranges::contains(reached, &other))
        reached.push_back(&other);
    }
  }
  return nullptr;
}

std::string Subject(const TableInfo& table) {
  return absl::StrCat(
      "table ", table.name.shown(),
      table.view.empty() ? "" : absl::StrCat(", which view ", table.view, " fills,"));
}

std::string AlterWindow(const TableInfo& table) {
  return absl::StrCat(
      "ALTER TABLE ", InSql(table.name), " MODIFY SETTING ",
      table.is_replicated() ? "replicated_deduplication_window_seconds = 86400, " : "non_",
      "replicated_deduplication_window = ", kAdvisedWindow);
}

std::string FindProblem(const TableInfo& table, bool is_first) {
  if (table.is_view() && is_first)
    return absl::StrCat(table.name.shown(), " is a view; name the table that it reads or fills");
  if (table.is_view() || table.engine == "Null") return "";
  if (!table.keeps_parts())
    return absl::StrCat(Subject(table), " has the engine ", table.engine,
                        ", in which a retry could double rows; use a local table of the MergeTree "
                        "family");
  if (table.window == 0 || table.window_time == absl::ZeroDuration())
    return absl::StrCat(
        Subject(table),
        " remembers no insert tokens, so a retry would double rows; run: ", AlterWindow(table));
  for (const ColumnInfo& column : table.columns) {
    const ColumnInfo* source =
        column.is_in_partition_key ? FindUnstableDefault(table, column) : nullptr;
    if (source == nullptr) continue;
    return absl::StrCat(
        Subject(table), " is partitioned by a column that comes from ", source->default_expression,
        ", so a retry could land in another partition and double rows. Fill ", source->name,
        " from the record, as with sink.columns, and run: ALTER TABLE ", InSql(table.name),
        " MODIFY COLUMN ", QuoteName(source->name), " REMOVE ", source->default_kind);
  }
  return "";
}

}  // namespace

bool AsksClockOrChance(std::string_view sql) {
  static constexpr LazyRE2 kFunctions = {
      R"((?i)\b(now\w*|today|yesterday|curdate|utc_?timestamp|current_?(date|timestamp))"
      R"(|localtime\w*|rand\w*|generate\w+|hostName|queryID|rowNumberIn\w+)\()"};
  return RE2::PartialMatch(sql, *kFunctions);
}

absl::Status CheckTokensWork(const Reach& reach) {
  if (reach.table().engine == "Null" && !reach.has_views())
    return NeedsOperator(Subject(reach.table()),
                         " has the engine Null and no materialized view, so it would keep no row");
  std::vector<std::string> problems;
  for (const TableInfo& table : reach.all) {
    std::string problem = FindProblem(table, &table == &reach.table());
    if (!problem.empty()) problems.push_back(std::move(problem));
  }
  return problems.empty() ? absl::OkStatus() : NeedsOperator(absl::StrJoin(problems, "; and "));
}

std::vector<std::string> SafetyNotes(const Reach& reach) {
  std::vector<std::string> notes;
  for (const TableInfo& table : reach.all) {
    if (table.is_view() && AsksClockOrChance(table.definition))
      notes.push_back(absl::StrCat("view ", table.name.shown(),
                                   " asks the clock or chance; if that decides a row's partition, "
                                   "a retry can double the row"));
    if (!table.keeps_parts()) continue;
    if (table.window < kSmallWindow)
      notes.push_back(absl::StrCat(Subject(table), " remembers only ", table.window,
                                   " parts, so even a short outage may leave an insert in doubt; "
                                   "run: ",
                                   AlterWindow(table)));
    if (!table.is_replicated() && !table.syncs_inserts)
      notes.push_back(absl::StrCat(Subject(table),
                                   " can lose rows in a power cut that the ledger has counted; "
                                   "run: ALTER TABLE ",
                                   InSql(table.name),
                                   " MODIFY SETTING fsync_after_insert = 1, "
                                   "fsync_part_directory = 1"));
  }
  return notes;
}

}  // namespace oncesink::clickhouse_sink
