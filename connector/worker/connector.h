#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"
#include "connector/config.h"
#include "connector/source/kafka_cluster.h"
#include "connector/task/task.h"
#include "connector/worker/threads.h"

namespace oncesink {

// A connector's tasks, running on threads against real servers. It is thread-safe.
class Connector {
 public:
  // With `until_idle` it stops by itself once the ledger has reached what is readable now.
  // `news` is signalled when it has finished.
  static absl::StatusOr<std::unique_ptr<Connector>> Start(const ConnectorConfig& config,
                                                          bool until_idle, int64_t tasks_in_worker,
                                                          Wakeup& news);
  ~Connector();

  // Asks the tasks to commit what they have read, and to leave.
  void Stop();
  // Stops waiting for the sink and the brokers.
  void Interrupt();

  bool finished() const { return unfinished_ == 0; }
  absl::Status failure() const;
  // Returns the ledger's totals, once `until_idle` has been reached.
  std::optional<Counts> totals_at_idle() const;
  // Returns the status of all tasks together.
  TaskStatus status() const;
  const ConnectorConfig& config() const { return config_; }

 private:
  struct Runner;

  Connector(const ConnectorConfig& config, Wakeup& news);

  void RunTask(Runner& runner, int index);
  void WatchForIdle();
  void Finish(const absl::Status& result);

  const ConnectorConfig& config_;
  Wakeup& news_;
  int64_t tasks_in_worker_ = 0;
  const SystemClock clock_;
  std::unique_ptr<KafkaCluster> cluster_;
  std::unique_ptr<SchemaSource> schemas_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::unique_ptr<Sink> watcher_sink_;
  WindowSpace window_space_;
  std::optional<SpareWindows> spare_windows_;
  std::atomic<int> unfinished_ = 0;
  std::atomic<int> tasks_at_work_ = 0;

  mutable absl::Mutex mutex_;
  absl::Notification stopping_;
  std::vector<TaskStatus> statuses_ ABSL_GUARDED_BY(mutex_);  // They are by task.
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  std::optional<Counts> totals_at_idle_ ABSL_GUARDED_BY(mutex_);

  std::vector<std::jthread> threads_;
};

}  // namespace oncesink
