// What a task's states share, and how they talk to the task.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "base/clock.h"
#include "connector/config.h"
#include "connector/source/source.h"
#include "connector/task/committer.h"
#include "connector/task/executor.h"
#include "connector/task/intake.h"
#include "connector/task/lag_meter.h"
#include "connector/task/membership.h"
#include "connector/task/outage.h"
#include "connector/task/pipeline.h"
#include "connector/task/spare_windows.h"
#include "connector/task/status.h"

namespace oncesink {

// All that a task touches. None of it may go before the task's executors have finished.
struct TaskIo {
  const Clock& clock;
  Cluster& cluster;
  Group& group;
  Reader& reader;
  std::vector<Lane> lanes;  // All but batches go by the first.
  Executor& cluster_executor;
  WindowSpace& window_space;
  SpareWindows& spare_windows;
  ErrorTopic* error_topic = nullptr;
  SchemaSource* schemas = nullptr;
};

// The state that a task goes to after a call. Only a change of its assignment leads to standby.
enum class NextState { kSame, kClaiming, kRunning };

// One piece of blocking work that is no batch. A task has at most one under way, and meanwhile
// keeps its state and has no batch in flight.
struct SinkCall {
  // It runs on the first lane's thread, and has the committer and the windows to itself.
  absl::AnyInvocable<absl::Status()> run;
  // It runs on the task's thread, with what `run` has returned.
  absl::AnyInvocable<NextState(const absl::Status&)> then;
};

// What the task has been asked to do.
struct TaskGoal {
  bool is_stopping() const { return deadline != absl::InfiniteDuration(); }

  // It is to hold nothing back, once it has read what the topics held at its start.
  bool drains = false;
  std::shared_ptr<const Metadata> first_metadata;
  absl::Duration deadline = absl::InfiniteDuration();  // See Batch::deadline.
};

// What lasts for as long as one assignment, through the claims that follow an outage.
struct AssignmentProgress {
  absl::Duration given_at;
  int failed_preloads = 0;
  int fences_in_handover = 0;
  bool has_claimed = false;
  // The intake is reading, and its records follow these positions.
  std::optional<std::vector<Position>> reading_from;
  std::optional<Counts> replayed;  // It is set while marked dead letters come before new records.
  LagMeter lag;
};

// The parts and the facts that outlast a state. Only the task's thread touches them, except as
// SinkCall says.
struct TaskContext {
  TaskContext(const ConnectorConfig& connector, const TaskIdentity& identity,
              const TaskIo& task_io);

  // Does what a failed call asks for: a retry, a new start in the group, or the task's end.
  NextState OnFailure(const absl::Status& cause);
  // Leaves the group and joins it again, after another has claimed what the group gave this task.
  void Rejoin(const absl::Status& cause);
  // Returns whether a failure is only the loss of a right that the task once had, which is an
  // outage.
  bool HasLostRight(const absl::Status& cause) const;
  void NoteOutage(const absl::Status& cause) { fatal.Update(outage.Note(cause)); }

  const ConnectorConfig& config;
  const TaskIo io;
  const Log log;
  const std::string seed;
  MetadataPoller poller;
  Membership membership;
  Intake intake;
  Windows windows;
  Committer committer;
  Pipeline pipeline;
  Outage outage;

  TaskGoal goal;
  AssignmentProgress progress;
  bool has_ever_claimed = false;
  absl::Duration follow_at;  // A standby next looks at the ledger then.
  absl::Status fatal;        // It ends the task once no call is under way.
  TaskCounters counters;
  WindowStatus window_status;  // It is that of the windows after the last call.
};

}  // namespace oncesink
