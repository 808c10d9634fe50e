#include "sinks/clickhouse/aliases.h"

#include "base/hash.h"

namespace oncesink::clickhouse_sink {

std::string NoFenceNote(const TableInfo& table, std::string_view why) {
  return absl::StrCat("inserts into ", table.name.shown(), " have no fence, since ", why,
                      "; a worker that is frozen for longer than the table remembers can double "
                      "an insert, and then stops");
}

absl::StatusOr<std::string> Aliases::ObjectionTo(const TableInfo& table) {
  if (config_.uses_fences == false) return "sink.fence is false";
  ASSIGN_OR_RETURN(const ServerFacts* facts, server_.Facts());
  if (!facts->has_alias_engine) {
    if (config_.uses_fences)
      return NeedsOperator("sink.fence needs the engine Alias, which this server lacks");
    return "this server lacks the engine Alias";
  }
  // An alias is on one server, so behind a load balancer a successor might not find it.
  if (table.is_replicated() && !config_.uses_fences)
    return "it is replicated (if sink.url always leads to one server, set sink.fence)";
  return "";
}

absl::StatusOr<table::TableName> Aliases::Open(const std::string& fence, const TableInfo& table) {
  if (std::exchange(fence_, fence) != fence) {
    made_.clear();
    refused_.clear();
  }
  table::TableName alias = {table.name.schema,
                            absl::StrCat(fence, "_", ShortHash(table.name.name))};
  if (made_.contains(alias)) return alias;
  ASSIGN_OR_RETURN(const std::string objection, ObjectionTo(table));
  if (!objection.empty() || refused_.contains(alias)) return table.name;

  const absl::Status status = server_.Run(
      absl::StrCat("CREATE TABLE ", InSql(alias), " ENGINE = Alias(", QuoteText(table.name.schema),
                   ", ", QuoteText(table.name.name), ")"));
  // Some releases have the engine only behind an experimental setting.
  const bool is_refused =
      absl::IsPermissionDenied(status) || status.message().contains("SUPPORT_IS_DISABLED");
  if (is_refused && !config_.uses_fences) {
    log_.Warning(NoFenceNote(table, status.message()));
    refused_.insert(alias);
    return table.name;
  }
  RETURN_IF_ERROR(At("making a fence", status));
  made_.insert(alias);
  return alias;
}

absl::Status Aliases::Shut(const std::string& prefix,
                           absl::FunctionRef<bool(std::string_view)> is_chosen) {
  ASSIGN_OR_RETURN(const absl::Span<const Value> rows,
                   server_.Select(absl::StrCat(
                       "SELECT database, name FROM system.tables WHERE startsWith(name, ",
                       QuoteText(prefix), ") AND engine = 'Alias'")));
  std::vector<table::TableName> chosen;
  for (const Value& row : rows) {
    if (is_chosen(row.Item(1).text()))
      chosen.push_back({std::string(row.Item(0).text()), std::string(row.Item(1).text())});
  }
  for (const table::TableName& alias : chosen) {
    RETURN_IF_ERROR(At("removing a fence",
                       server_.Run(absl::StrCat("DROP TABLE IF EXISTS ", InSql(alias), " SYNC"))));
  }
  return absl::OkStatus();
}

}  // namespace oncesink::clickhouse_sink
