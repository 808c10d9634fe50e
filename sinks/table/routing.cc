#include "sinks/table/routing.h"

#include "absl/container/flat_hash_map.h"

namespace oncesink::table {

absl::Status Blame(const TableConfig& config, const absl::Status& status) {
  return IsBadData(status) && config.table.is_per_topic() ? NeedsOperator(status.message())
                                                          : status;
}

absl::StatusOr<Route> RouteOf(const Tables& tables, const Record& record) {
  const TableConfig& config = tables.For(record.partition->topic);
  if (config.mode == Mode::kSql) return Route{&config, {}};
  absl::StatusOr<TableName> name = config.table.Render(record);
  if (!name.ok())
    return Blame(config,
                 At(absl::StrCat("sink.table for topic ", record.partition->topic), name.status()));
  return Route{&config, *std::move(name)};
}

absl::StatusOr<WritesByRoute> RouteWrites(const Tables& tables, const Batch& batch,
                                          size_t max_tables, Verdicts& verdicts) {
  WritesByRoute routed;
  absl::flat_hash_map<const Partition*, std::vector<size_t>*> by_partition;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    if (!verdicts.is_write(i)) continue;
    const Record& record = batch.record(i);
    if (const auto known = by_partition.find(record.partition); known != by_partition.end()) {
      known->second->push_back(i);
      continue;
    }
    const absl::StatusOr<Route> route = RouteOf(tables, record);
    if (IsBadData(route.status())) {
      if (record.is_tombstone() && tables.For(record.partition->topic).ignores_tombstones()) {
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
    if (route->config->table.is_per_topic()) by_partition[record.partition] = &writes;
  }
  return routed;
}

}  // namespace oncesink::table
