#pragma once

#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "connector/api/client_pool.h"
#include "connector/cluster/cluster_state.h"

namespace oncesink::api {

// Finds out what no task reports: how many dead letters wait, and the lag of a connector that is
// not running. It asks on threads of its own, so no request waits for a server. It is thread-safe.
class LedgerWatch {
 public:
  struct Reading {
    std::optional<int64_t> letters;
    std::optional<Lag> lag;
    std::string problem;  // Why the ledger or Kafka could not be asked.
  };

  LedgerWatch(cluster::DesiredConnectors& desired, const cluster::ClusterState& cluster_state);
  ~LedgerWatch();

  Reading ReadingOf(const std::string& connector) const;
  // Returns the workers' reports, with the lag that no task knows. Only one worker has all of it,
  // so that the reports still add up.
  std::vector<WorkerReport> Reports() const;
  // Returns this worker's, with that lag and the waiting letters.
  WorkerReport OwnReport() const;

  // Has the connector looked at now.
  void LookSoon(const std::string& connector);
  // Has all of them looked at more often for a while.
  void OnViewed();

 private:
  // The timestamp of the record at a position, which stays the same while the connector rests.
  using NextRecords = std::map<std::pair<Partition, NextOffset>, absl::Time>;
  struct Entry {
    Reading reading;
    NextRecords next_records;
    std::vector<int64_t> activity;  // When it changes, so may the reading.
    absl::Time looked_at = absl::InfinitePast();
    absl::Duration took;
    bool is_wanted = false;
    bool is_taken = false;
  };
  struct Look {
    std::string name;
    std::shared_ptr<const cluster::Definition> definition;
    bool needs_lag = false;
    NextRecords next_records;
  };

  void Work();
  std::optional<Look> TakeDue();
  Reading Ask(Look& look);
  static absl::StatusOr<Lag> MeasureLag(const ConnectorConfig& config, Cluster& cluster,
                                        const std::optional<LedgerState>& state,
                                        NextRecords& known);

  cluster::DesiredConnectors& desired_;
  const cluster::ClusterState& cluster_state_;
  ClientPool clients_;
  mutable absl::Mutex mutex_;
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  absl::Time viewed_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  bool is_closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace oncesink::api
