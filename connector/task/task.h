#pragma once

#include <optional>
#include <string_view>
#include <variant>

#include "connector/task/claiming_state.h"
#include "connector/task/context.h"
#include "connector/task/running_state.h"
#include "connector/task/standby_state.h"

namespace oncesink {

// The loop that moves records from Kafka into a sink. It never blocks on the sink, so that it goes
// on polling the group, decoding, judging and encoding while commits are under way. It does wait
// for IDs that are on the local disk. One thread at a time uses it.
//
// It is in one of three states, and each says which call to make next:
//
//   StandbyState --gets scopes--> ClaimingState --has a lease and its IDs--> RunningState
//                                       ^---------------an outage---------------'
//
// A rebalance, or being fenced, starts it over in one of the first two. After a rebalance that only
// takes scopes away, that waits until their new owner has claimed them.
class Task {
 public:
  Task(const ConnectorConfig& config, const TaskIdentity& identity, const TaskIo& io);

  // Does what can be done now. Returns whether that was anything.
  bool Step();
  // Returns how long to wait after a step that did nothing, unless Kafka or an executor has news
  // first.
  absl::Duration patience() const;

  // Asks the task to hold nothing back once it has read what the topics held at its start.
  void Drain() { context_.goal.drains = true; }
  // Asks the task to commit what it has read, and to leave.
  void Stop();
  // It is set once the task has left: to OK after Stop, and otherwise to why it gave up.
  const std::optional<absl::Status>& result() const { return result_; }

  TaskStatus status() const;

 private:
  bool FollowKafka();
  void TakeUpAssignment();
  bool FollowBatches();
  bool StartCall();
  std::optional<SinkCall> DueForgetting();
  void FinishCall(const absl::Status& status);
  void Enter(NextState next);
  void Leave();
  TaskStatus::State ReportedState() const;

  TaskContext context_;
  std::variant<StandbyState, ClaimingState, RunningState> state_;
  Job<absl::Status> job_;
  decltype(SinkCall::then) after_job_;
  std::string_view standby_reason_;  // The log has been told this one.
  std::optional<absl::Status> result_;
};

}  // namespace oncesink
