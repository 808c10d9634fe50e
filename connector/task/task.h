#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "connector/config.h"
#include "connector/source/source.h"
#include "connector/task/committer.h"
#include "connector/task/executor.h"
#include "connector/task/holding.h"
#include "connector/task/intake.h"
#include "connector/task/lag_meter.h"
#include "connector/task/status.h"
#include "connector/task/surveyor.h"

namespace oncesink {

// All that a task touches. None of it may go before the task's executors have finished.
struct TaskIo {
  const Clock& clock;
  Cluster& cluster;
  Group& group;
  Reader& reader;
  Sink& sink;
  Executor& sink_executor;
  Executor& cluster_executor;
  WindowSpace& window_space;
  ErrorTopic* error_topic = nullptr;
  SchemaSource* schemas = nullptr;
};

// The loop that moves records from Kafka into a sink. It never blocks on the sink, so that it goes
// on polling the group and decoding while a commit is under way. Used by one thread at a time.
class Task {
 public:
  Task(const ConnectorConfig& config, const TaskIdentity& identity, const TaskIo& io);

  // Does what can be done now. Returns whether that was anything.
  bool Step();
  // How long to wait after a step that did nothing, unless Kafka or an executor has news first.
  absl::Duration patience() const;

  // Asks the task to hold nothing back once it has read what the topics held at its start.
  void Drain() { draining_ = true; }
  // Asks the task to commit what it has read, and to leave.
  void Stop();
  // Set once it has left: OK after Stop, or else why it gave up.
  const std::optional<absl::Status>& result() const { return result_; }

  TaskStatus status() const;

 private:
  enum class Phase { kJoining, kStandby, kClaiming, kLoading, kRunning };
  enum class Work { kClaim, kLoad, kCommit, kReplay, kCopy, kTend, kDiagnose, kFollow };

  bool FollowKafka();
  absl::Status Resubscribe();
  void Regroup();

  bool StartWork();
  bool StandBy();
  bool StartRunningWork();
  bool IsCommitDue();
  bool Start(Work work, absl::AnyInvocable<absl::Status()> call);
  bool StartCommit();
  bool IsReplayDue() const;
  bool StartTending();

  void Finish(const absl::Status& status);
  void OnFollowed(const absl::Status& status);
  void Succeed();
  void OnCommitted();
  void OnReplayed();
  void Heed(const Committer::Receipt& receipt);
  void BeginReading();
  void NoteOutage(const absl::Status& cause);
  void Retry(const absl::Status& cause);
  void Rejoin(const absl::Status& cause);
  void BackOff();
  void Recover();
  void Leave(const absl::Status& result);
  void Mirror();

  const ConnectorConfig& config_;
  const TaskIo io_;
  const Log log_;
  const std::string seed_;
  Surveyor surveyor_;
  Intake intake_;
  Windows windows_;  // These two belong to the job while one is running.
  Committer committer_;
  Job<absl::Status> job_;
  Work work_ = Work::kClaim;
  absl::Duration work_began_;

  std::vector<std::string> subscribed_;
  std::optional<std::vector<Partition>> given_;
  Holding holding_;
  bool holding_changed_ = false;
  absl::Duration given_at_;
  absl::Duration forget_at_;
  absl::Duration follow_at_;
  absl::Duration listed_in_;
  bool is_following_ = false;  // It has listed the chunks, and has more of them to load.
  int failures_to_follow_ = 0;
  std::string_view standby_reason_;

  Phase phase_ = Phase::kJoining;
  bool has_run_ = false;
  bool has_claimed_ = false;  // This holding, at least once.
  bool is_reading_ = false;
  std::optional<Counts> replayed_;  // Set while marked dead letters come before new records.
  std::vector<Position> before_claim_;
  std::vector<Position> mirrored_;
  bool tending_due_ = false;
  size_t batch_limit_;

  int failures_ = 0;
  absl::Duration retry_at_ = -absl::InfiniteDuration();
  std::optional<absl::Duration> outage_since_;
  std::string last_warning_;
  absl::Duration warned_at_;

  bool draining_ = false;
  std::shared_ptr<const Survey> drain_to_;
  bool drained_ = false;  // This holding.
  bool stopping_ = false;
  absl::Duration deadline_ = absl::InfiniteDuration();  // For a sink that postpones, once stopping.
  bool leaves_the_rest_ = false;
  bool tended_at_stop_ = false;
  absl::Status fatal_;  // Takes effect once no job is running.
  std::optional<absl::Status> result_;
  Tally tally_;
  WindowStatus window_;
  LagMeter lag_;
};

}  // namespace oncesink
