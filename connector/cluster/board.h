#pragma once

#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "connector/cluster/rows.h"
#include "connector/cluster/topic.h"

namespace oncesink::cluster {

// What should run, apart from the file.
struct Orders {
  // Takes only rows of configs and targets.
  void Apply(const Row& row);

  std::map<std::string, std::string> configs;
  std::map<std::string, Target> targets;
};

// Reads a cluster's orders once, and changes nothing.
absl::StatusOr<Orders> ReadOrders(const WorkerConfig& config);

// Where orders and reports are posted: the cluster's topic, or with no cluster just this worker's
// memory. Thread-safe.
class Board {
 public:
  explicit Board(const WorkerConfig& config);
  ~Board() { Close(); }

  // Takes this worker's report down, if Kafka answers at once, and stops following the topic.
  void Close();

  bool is_shared() const { return topic_ != nullptr; }

  // Waits until all that was posted before the call has been read.
  absl::Status Sync(absl::Duration patience);
  // Once this has succeeded, orders() shows the rows.
  absl::Status Post(std::vector<Row> rows);
  // Why the topic cannot be followed now.
  absl::Status problem() const;

  // Null until the topic has been read. It is the same object for as long as nothing changes.
  std::shared_ptr<const Orders> orders() const;
  std::vector<RestartRow> TakeRestarts();

  void Publish(WorkerReport report);
  WorkerReport own_report() const;
  // Of this worker and all others that are alive, by name.
  std::vector<WorkerReport> reports() const;

 private:
  struct Peer {
    WorkerReport report;
    absl::Time heard_at;
  };
  struct Posting {
    std::vector<Row> rows;
    std::optional<absl::Status> result;
  };

  void Follow();
  absl::Status Exchange(absl::Span<const Row> rows);
  absl::Status PostAgain(SharedTopic::Reading& reading);
  std::vector<Row> DueRows();
  void Apply(const SharedTopic::Reading& reading);

  const std::string id_;
  const absl::Time started_at_ = absl::Now();
  const std::unique_ptr<SharedTopic> topic_;
  // Only the thread touches these two.
  bool is_prepared_ = false;
  std::string topic_id_;

  mutable absl::Mutex mutex_;
  std::shared_ptr<const Orders> orders_;
  std::vector<RestartRow> restarts_;
  std::map<std::string, Peer> peers_;
  WorkerReport own_;
  absl::Time report_due_at_ = absl::InfinitePast();
  std::vector<std::shared_ptr<Posting>> postings_;
  int64_t rounds_begun_ = 0;
  int64_t rounds_ended_ = 0;
  bool is_urged_ = false;
  bool closing_ = false;
  bool closed_ = false;
  absl::Status problem_;

  std::jthread thread_;
};

}  // namespace oncesink::cluster
