#pragma once

#include <mutex>

#include "absl/functional/function_ref.h"
#include "connector/cluster/cluster_state.h"

namespace oncesink::cluster {

// Lets one request in the whole cluster change connectors at a time, though Kafka has no
// compare-and-set. A worker says in its report that it wants a turn, and then reads the topic to
// its end. Of two that do so at once, the later in the log sees the earlier. It is thread-safe.
class ChangeTurn {
 public:
  using Change = absl::FunctionRef<absl::StatusOr<std::vector<Row>>()>;

  explicit ChangeTurn(ClusterState& state) : state_(state) {}

  // Calls `change` with the desired state up to date, and posts the rows that it returns. No other
  // change comes in between.
  absl::Status Run(Change change);

 private:
  absl::Status Await();

  ClusterState& state_;
  std::timed_mutex in_this_worker_;
};

}  // namespace oncesink::cluster
