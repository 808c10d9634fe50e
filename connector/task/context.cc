#include "connector/task/context.h"

namespace oncesink {
namespace {

// If so many in a row have taken no scope away, they have another cause.
constexpr int kMostFencesInHandover = 6;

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

// Claiming at once would let a zombie duel with the owner. The group decides between them.
void TaskContext::Rejoin(const absl::Status& cause) {
  if (membership.has_changed()) return;
  ++counters.fences;
  log.Warning("fenced: ", cause.message(), "; joining the group again");
  fatal.Update(membership.Leave());
  if (!goal.is_stopping()) fatal.Update(membership.Subscribe());
  outage.BackOff();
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
      // That is how a handover ends. The ledger tells which scopes have gone.
      if (membership.is_handing_over() && ++progress.fences_in_handover <= kMostFencesInHandover) {
        // A claim in Kafka fences before it shows in the ledger.
        if (progress.fences_in_handover > 1) outage.BackOff();
        return NextState::kClaiming;
      }
      Rejoin(cause);
      break;
    case Outcome::kBadData:  // It is not of any one record, or the sink would have rejected that.
    case Outcome::kNeedsOperator:
      fatal.Update(cause);
      break;
  }
  return NextState::kSame;
}

}  // namespace oncesink
