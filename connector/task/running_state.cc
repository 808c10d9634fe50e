#include "connector/task/running_state.h"

#include <algorithm>
#include <limits>

#include "connector/source/log_places.h"

namespace oncesink {
namespace {

constexpr absl::Duration kWaitForSchema = absl::Milliseconds(50);

}  // namespace

// Choosing the next call.

std::optional<SinkCall> RunningState::OwedCall() {
  if (!task_.committer.owes_copies()) return std::nullopt;
  const auto then = [this](const absl::Status& status) {
    if (status.ok()) return NextState::kSame;
    OnFailure(status);
    // The copies are still owed, and must not keep a failed task from leaving.
    return NextState::kClaiming;
  };
  return SinkCall{[this] { return task_.committer.CopyLetters(); }, then};
}

std::optional<SinkCall> RunningState::NextCall() {
  const bool is_stopping = task_.goal.is_stopping();
  const bool leaves_the_rest = receipt_.delay && receipt_.delay->is_final;
  const bool is_replay_due = !leaves_the_rest && IsReplayDue();
  const bool is_commit_due = is_replay_due || (!leaves_the_rest && IsCommitDue());
  // They take turns, so that neither starves the other.
  if (is_maintenance_due_ && !is_stopping && !(is_commit_due && has_just_maintained_))
    return Maintain();
  if (is_replay_due) return Replay();
  if (is_commit_due) return Commit();
  if (is_stopping) {
    // A run may be too short for any other chance to expire IDs.
    if (std::exchange(has_maintained_at_stop_, true)) return std::nullopt;
    return Maintain();
  }
  if (!task_.intake.failure().ok()) return Diagnose();
  return std::nullopt;
}

bool RunningState::IsCommitDue() {
  const Intake& intake = task_.intake;
  if (task_.goal.drains && !is_drained_)
    is_drained_ = intake.HasRead(task_.goal.first_metadata->log.ends);
  if (task_.goal.is_stopping() || is_drained_) return !intake.empty();
  return intake.TimeUntilDue() == absl::ZeroDuration();
}

bool RunningState::IsReplayDue() const {
  if (!task_.progress.replayed || !task_.intake.empty() || task_.committer.has_unfinished())
    return false;
  // Once the task is stopping, only what is under way is seen through.
  if (task_.goal.is_stopping()) return receipt_.delay.has_value();
  return task_.io.clock.Steady() >= replay_at_;
}

SinkCall RunningState::Commit() {
  size_t limit = task_.batch_limit;
  // A batch must hold all that is unfinished.
  if (task_.committer.has_unfinished()) {
    task_.intake.TopUp();
    limit = std::numeric_limits<size_t>::max();
  }
  auto commit = [this, pending = task_.intake.Peek(limit), deadline = task_.goal.deadline] {
    return task_.committer.Commit(pending, deadline);
  };
  return CallToStore(commit, &RunningState::OnCommitted);
}

SinkCall RunningState::Replay() {
  auto replay = [this, limit = task_.batch_limit, deadline = task_.goal.deadline] {
    return task_.committer.Replay(limit, deadline);
  };
  return CallToStore(replay, &RunningState::OnReplayed);
}

SinkCall RunningState::CallToStore(Store store, void (RunningState::*on_stored)()) {
  has_just_maintained_ = false;
  auto run = [this, store = std::move(store)] mutable -> absl::Status {
    ASSIGN_OR_RETURN(receipt_, store());
    return absl::OkStatus();
  };
  auto then = [this, on_stored, began = task_.io.clock.Steady()](const absl::Status& status) {
    if (!status.ok()) {
      // The batch itself may be what times out or deadlocks.
      if (!task_.HasLostRight(status))
        task_.batch_limit = std::max<size_t>(task_.batch_limit / 2, 1);
      return OnFailure(status);
    }
    OnReceipt(task_.io.clock.Steady() - began);
    (this->*on_stored)();
    return NextState::kSame;
  };
  return {std::move(run), then};
}

SinkCall RunningState::Maintain() {
  is_maintenance_due_ = false;
  has_just_maintained_ = true;
  MirrorOffsets();
  auto run = [this, metadata = task_.poller.latest()] {
    return task_.committer.Maintain(metadata->log, metadata->unread);
  };
  const auto then = [this](const absl::Status& status) {
    if (!status.ok()) return OnFailure(status);
    OnMaintained();
    return NextState::kSame;
  };
  return {std::move(run), then};
}

// Reading has failed. The log's bounds explain a gap better than the reader can.
SinkCall RunningState::Diagnose() {
  auto run = [this, names = NamesOf(task_.membership.assignment().topics),
              failure = task_.intake.failure()] -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<Topic> topics, task_.io.cluster.Describe(names));
    RETURN_IF_ERROR(CheckAgainstLog(task_.committer.lease().positions, topics, task_.io.cluster));
    return failure;
  };
  return {std::move(run), [this](const absl::Status& status) { return OnFailure(status); }};
}

// Acting on how it went.

void RunningState::OnReceipt(absl::Duration took) {
  if (receipt_.has_moved()) task_.counters.AddCommit(took, task_.io.clock.Wall());
  task_.batch_limit = std::min<size_t>(task_.batch_limit + task_.batch_limit / 4 + 1,
                                       task_.config.batch.max_records);
  task_.fatal.Update(receipt_.halt);
  if (!receipt_.delay || receipt_.delay->trouble.ok()) return EndOutage();
  // errors.retry_timeout is for a connector that stands still.
  if (receipt_.records > 0) task_.outage.Interrupt();
  ++task_.counters.retries;
  task_.NoteOutage(receipt_.delay->trouble);
}

void RunningState::OnCommitted() {
  task_.intake.Release(receipt_.records, receipt_.is_whole);
  task_.counters.records += receipt_.counts;
  if (receipt_.has_moved())
    task_.progress.lag.OnPositions(task_.committer.lease().positions, task_.io.clock.Wall());
}

void RunningState::OnReplayed() {
  Counts& replayed = *task_.progress.replayed;
  replayed += receipt_.counts;
  task_.counters.replayed += receipt_.counts;
  if (receipt_.awaits_schema) replay_at_ = task_.io.clock.Steady() + kWaitForSchema;
  if (task_.committer.has_replays()) return;
  task_.log.Info("replayed ", replayed.read(), " dead letters: written ", replayed.written,
                 ", duplicates ", replayed.duplicates, ", filtered ", replayed.filtered,
                 ", rejected again ", replayed.rejected);
  task_.progress.replayed.reset();
  is_drained_ = false;
  if (!task_.goal.is_stopping()) task_.intake.Start(task_.committer.lease().positions);
}

void RunningState::OnMaintained() {
  is_maintenance_due_ |= task_.committer.needs_maintenance();
  // Reading the ledger proves little while records wait that could not be written.
  const Intake& intake = task_.intake;
  if (!task_.progress.replayed && intake.empty() && intake.failure().ok() &&
      (task_.progress.lag.records() == 0 || intake.is_caught_up()))
    EndOutage();
}

void RunningState::EndOutage() {
  const bool registry_is_failing = !task_.intake.pause().message().empty();
  if (!registry_is_failing) task_.outage.End();
}

NextState RunningState::OnFailure(const absl::Status& cause) {
  task_.progress.reading_from = task_.committer.lease().positions;
  return task_.OnFailure(cause);
}

void RunningState::MirrorOffsets() {
  const std::vector<Position>& positions = task_.committer.lease().positions;
  if (positions == mirrored_) return;
  mirrored_ = positions;
  task_.io.group.Mirror(positions);
}

}  // namespace oncesink
