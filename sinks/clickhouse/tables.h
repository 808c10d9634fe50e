#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "sinks/clickhouse/binding.h"
#include "sinks/table/new_columns.h"
#include "sinks/table/routing.h"

namespace oncesink::clickhouse_sink {

// A route's table, as it was a moment ago.
struct Sighting {
  table::TableName name;
  std::shared_ptr<const Binding> binding;  // It is null if there is no such table.
  Reach reach;                             // It has the counters of that moment.
};

// Finds, makes and widens the tables that records go to. One thread at a time uses it, but any may
// call Recall.
class TableCache {
 public:
  // Both must outlive it.
  TableCache(Server& server, const SinkContext& context) : server_(server), context_(context) {}

  // Returns the table as it was last seen, or null. It does no I/O.
  std::shared_ptr<const Binding> Recall(const table::Route& route) const;

  // Asks the server. It fails if a token would do nothing there, or if the config does not fit.
  absl::StatusOr<Sighting> Look(const table::Route& route);
  // Does the same, after making the table or the columns that the records need and may have.
  absl::StatusOr<Sighting> Provide(const table::Route& route,
                                   absl::Span<const Record* const> records);
  // Returns the statement that Provide would run, or nothing.
  absl::StatusOr<std::string> ChangeFor(const table::Route& route, const Sighting& now,
                                        absl::Span<const Record* const> records) const;

  // Returns why a record cannot go to a table that is not there.
  static absl::Status Missing(const table::Route& route, const Sighting& sighting);

 private:
  Server& server_;
  const SinkContext& context_;
  mutable absl::Mutex mutex_;
  std::map<table::Route, std::shared_ptr<const Binding>> known_ ABSL_GUARDED_BY(mutex_);
};

// Returns whether `create` makes a ReplacingMergeTree.
bool CreatesReplacing(const table::TableConfig& config, bool is_replica);

}  // namespace oncesink::clickhouse_sink
