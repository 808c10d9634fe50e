#include "sinks/table/routing.h"

#include <algorithm>

namespace oncesink::table {

absl::Status Blame(const Route& route, const absl::Status& status) {
  return IsBadData(status) && !route.is_named_by_record ? NeedsOperator(status.message()) : status;
}

absl::StatusOr<Route> RouteOf(const Tables& tables, const Record& record) {
  RETURN_IF_ERROR(record.CheckFollowsItsWrite());
  const TableConfig& config = tables.For(record.topic());
  if (config.mode == Mode::kSql) {
    const bool has_own = record.is_tombstone() && config.for_tombstones != nullptr;
    return Route{has_own ? config.for_tombstones.get() : &config};
  }
  const auto has_holes = [](const TableConfig& own) { return own.table.has_holes(); };
  Route route = {&config};
  route.is_named_by_record =
      !config.table.is_per_topic() ||
      (record.shaping != nullptr && record.shaping->topic_is_from_content &&
       (has_holes(config) || std::ranges::any_of(config.children, has_holes)));
  const auto render = [&](const TableConfig& own) -> absl::StatusOr<TableName> {
    absl::StatusOr<TableName> name = own.table.Render(record);
    if (name.ok()) return name;
    return Blame(route, At(absl::StrCat("sink.table for topic ", record.topic()), name.status()));
  };
  ASSIGN_OR_RETURN(route.name, render(config));
  for (const TableConfig& child : config.children) {
    ASSIGN_OR_RETURN(route.children.emplace_back(), render(child));
  }
  return route;
}

absl::StatusOr<WritesByRoute> RouteWrites(const Tables& tables, const Batch& batch,
                                          size_t max_tables, Verdicts& verdicts) {
  WritesByRoute routed;
  // Records nearly always go where the last one of their topic went.
  std::string_view last_topic;
  std::vector<size_t>* last_writes = nullptr;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    if (!verdicts.is_write(i)) continue;
    const Record& record = batch.record(i);
    if (last_writes != nullptr && !record.is_tombstone() && record.topic() == last_topic) {
      last_writes->push_back(i);
      continue;
    }
    const absl::StatusOr<Route> route = RouteOf(tables, record);
    if (IsBadData(route.status())) {
      if (record.is_tombstone() && tables.For(record.topic()).ignores_tombstones()) {
        verdicts.Ignore(i);
      } else {
        verdicts.Reject(i, route.status().message());
      }
      continue;
    }
    RETURN_IF_ERROR(route.status());
    if (routed.size() == max_tables && !routed.contains(*route)) {
      verdicts.EndBefore(i);
      break;
    }
    std::vector<size_t>& writes = routed[*route];
    writes.push_back(i);
    if (route->is_named_by_record || record.is_tombstone()) continue;
    last_topic = record.topic();
    last_writes = &writes;
  }
  return routed;
}

}  // namespace oncesink::table
