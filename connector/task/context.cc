#include "connector/task/context.h"

namespace oncesink {
namespace {

// The last commit may have landed. Either way, the next claim tells.
NextState RetryFromClaim(TaskContext& task, const absl::Status& cause) {
  if (task.goal.is_stopping()) {
    task.log.Warning(cause.message(), "; what is not committed will be read again");
  } else {
    ++task.counters.retries;
    task.NoteOutage(cause);
    task.outage.BackOff();
  }
  return NextState::kClaiming;
}

// Claiming at once would let a zombie duel with the owner. The group decides between them.
void RejoinGroup(TaskContext& task, const absl::Status& cause) {
  if (task.membership.has_changed()) return;
  ++task.counters.fences;
  task.log.Warning("fenced: ", cause.message(), "; joining the group again");
  task.fatal.Update(task.membership.Leave());
  if (!task.goal.is_stopping()) task.fatal.Update(task.membership.Subscribe());
  task.outage.BackOff();
}

}  // namespace

TaskContext::TaskContext(const ConnectorConfig& connector, const TaskIdentity& identity,
                         const TaskIo& task_io)
    : config(connector),
      io(task_io),
      log(config.name),
      seed(identity.seed),
      poller(config, io.cluster, io.cluster_executor, io.clock),
      membership(config, io.group, poller),
      intake(config, io.reader, io.schemas, io.clock, io.lanes.size()),
      windows(config, io.lanes.front().sink.ledger(), io.window_space),
      committer(config, identity, io.cluster, io.lanes, io.error_topic, io.schemas, io.clock,
                windows),
      pipeline(config, io.lanes, io.clock, intake, windows, committer),
      outage(config, io.clock, identity.seed) {}

bool TaskContext::HasLostRight(const absl::Status& cause) const {
  return has_ever_claimed && absl::IsPermissionDenied(cause);
}

NextState TaskContext::OnFailure(const absl::Status& cause) {
  if (HasLostRight(cause)) return RetryFromClaim(*this, cause);
  switch (OutcomeOf(cause)) {
    case Outcome::kDone:
      break;
    case Outcome::kUnavailable:
    case Outcome::kReplyLost:
      return RetryFromClaim(*this, cause);
    case Outcome::kFenced:
      RejoinGroup(*this, cause);
      break;
    case Outcome::kBadData:  // It is not of any one record, or the sink would have rejected that.
    case Outcome::kNeedsOperator:
      fatal.Update(cause);
      break;
  }
  return NextState::kSame;
}

}  // namespace oncesink
