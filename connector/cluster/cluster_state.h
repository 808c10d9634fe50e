#pragma once

#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "connector/cluster/rows.h"
#include "connector/cluster/topic.h"

namespace oncesink::cluster {

// What the API has been told should run: the connectors' configs, and which are paused or stopped.
struct DesiredState {
  // Takes only rows of configs and targets.
  void Apply(const Row& row);

  std::map<std::string, std::string> configs;
  std::map<std::string, std::string> revisions;  // They are of those.
  std::map<std::string, Target> targets;
  std::map<std::string, DeletedConfig> deleted;
};

// Reads a cluster's desired state once, and changes nothing.
absl::StatusOr<DesiredState> ReadDesiredState(const WorkerConfig& config);

// Erases the config that the cluster has kept of a deleted connector.
absl::Status ForgetDeleted(const WorkerConfig& config, const std::string& connector);

// Holds the desired state and the workers' reports. It follows the cluster's topic, or with no
// cluster is just this worker's memory. It is thread-safe.
class ClusterState {
 public:
  explicit ClusterState(const WorkerConfig& config);
  ~ClusterState() { Close(); }

  // Takes this worker's report down, if Kafka answers at once, and stops following the topic.
  void Close();

  bool is_shared() const { return topic_ != nullptr; }

  // Waits until all that was posted before the call has been read.
  absl::Status Sync(absl::Duration patience);
  // Once this has succeeded, desired_state() shows the rows.
  absl::Status Post(std::vector<Row> rows);
  // Returns why the topic cannot be followed now.
  absl::Status problem() const;

  // Returns null until the topic has been read. It is the same object for as long as nothing
  // changes.
  std::shared_ptr<const DesiredState> desired_state() const;
  std::vector<RestartRow> TakeRestarts();

  // These four are ChangeTurn's.
  const std::string& id() const { return id_; }
  // Has it told to the others before the next Sync ends.
  void SetWantsTurn(bool wants_turn);
  // Returns the lowest ID among the other workers that are alive and want a turn.
  std::optional<std::string> FirstRival() const;
  // Returns whether the others may have taken this worker for dead at any moment since `time`.
  bool WasSilentSince(absl::Time time) const;

  void Publish(WorkerReport report);
  WorkerReport own_report() const;
  // Returns the reports of this worker and all others that are alive, by name.
  std::vector<WorkerReport> reports() const;

 private:
  struct Peer {
    WorkerReport report;
    absl::Time heard_at;
    bool wants_turn = false;
  };
  struct Posting {
    std::vector<Row> rows;
    std::optional<absl::Status> result;
  };

  void Follow();
  absl::Status Exchange(absl::Span<const Row> rows);
  absl::Status PostAgain(SharedTopic::Reading& reading);
  std::vector<Row> DueRows() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Apply(const SharedTopic::Reading& reading) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string id_;
  const absl::Time started_at_ = absl::Now();
  const std::unique_ptr<SharedTopic> topic_;
  // Only the thread touches these two.
  bool is_prepared_ = false;
  std::string topic_id_;

  mutable absl::Mutex mutex_;
  std::shared_ptr<const DesiredState> desired_state_ ABSL_GUARDED_BY(mutex_);
  std::vector<RestartRow> restarts_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Peer> peers_ ABSL_GUARDED_BY(mutex_);
  WorkerReport own_ ABSL_GUARDED_BY(mutex_);
  absl::Time report_due_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  std::vector<std::shared_ptr<Posting>> postings_ ABSL_GUARDED_BY(mutex_);
  int64_t rounds_begun_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t rounds_ended_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time reported_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time silent_until_ ABSL_GUARDED_BY(mutex_);
  bool wants_turn_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_urgent_work_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status problem_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace oncesink::cluster
