// Which table a record goes to. It does no I/O, so the table may not exist.
#pragma once

#include <map>
#include <vector>

#include "sinks/table/config.h"
#include "sinks/verdicts.h"

namespace oncesink::table {

// Where records go, and by which config. With mode sql the name is empty.
struct Route {
  const TableConfig* config = nullptr;
  TableName name;
  std::vector<TableName> children;  // They are by the config's.
  bool is_named_by_record = false;  // Otherwise the config and the topic say what the names are.

  Route OfChild(size_t i) const {
    return {&config->children[i], children[i], {}, is_named_by_record};
  }

  friend auto operator<=>(const Route&, const Route&) = default;
};

absl::StatusOr<Route> RouteOf(const Tables& tables, const Record& record);

// What is wrong with a table that only the topic names is the config's fault, and no record's. This
// turns such bad data into a failure that needs an operator.
absl::Status Blame(const Route& route, const absl::Status& status);

// The places of a batch's writes, in order.
using WritesByRoute = std::map<Route, std::vector<size_t>>;

// Rejects the writes whose content names no table. The commit ends before a write that would need
// one more than `max_tables`.
absl::StatusOr<WritesByRoute> RouteWrites(const Tables& tables, const Batch& batch,
                                          size_t max_tables, Verdicts& verdicts);

}  // namespace oncesink::table
