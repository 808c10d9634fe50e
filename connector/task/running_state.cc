#include "connector/task/running_state.h"

#include <algorithm>
#include <limits>

namespace oncesink {
namespace {

constexpr absl::Duration kWaitForSchema = absl::Milliseconds(50);
// A slow sink may need far longer for what is buffered than a stop may take.
constexpr absl::Duration kCommitPastDeadline = absl::Seconds(2);
// Maintenance waits for all batches to land. While they keep coming, it is put off for so many
// times as long as that took.
constexpr int kRestPerMaintenance = 20;
constexpr absl::Duration kLongestWithoutMaintenance = absl::Seconds(10);
// Staged maintenance would rather go with records than cost a commit of its own.
constexpr int kLingersForMaintenance = 10;

}  // namespace

// Choosing the next call.

// When its time has come, a flush first takes the records that wait, or they would soon need
// another.
bool RunningState::IsFlushDue() const {
  return staged_ &&
         (staged_->has_last_batch || !task_.fatal.ok() || task_.membership.has_changed());
}

std::optional<SinkCall> RunningState::DueFlush() {
  if (!IsFlushDue()) return std::nullopt;
  return Flush();
}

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
  const bool is_replay_due = !leaves_the_rest() && IsReplayDue();
  const bool is_commit_due = is_replay_due || IsBatchDue();
  // They take turns, so that neither starves the other.
  if (is_maintenance_due_ && !is_stopping && !(is_commit_due && has_just_maintained_))
    return Maintain();
  if (is_replay_due) return Replay();
  if (is_commit_due) return std::nullopt;
  // A run may be too short for any other chance to expire IDs.
  if (is_stopping && !std::exchange(has_maintained_at_stop_, true)) return Maintain();
  const bool cannot_read = !task_.intake.failure().ok();
  if (staged_ && (is_hurried() || cannot_read)) return Flush();
  if (cannot_read && !is_stopping) return Diagnose();
  return std::nullopt;
}

bool RunningState::IsBatchDue() {
  if (task_.goal.drains && !is_drained_)
    is_drained_ = task_.intake.HasRead(task_.goal.first_metadata->log.ends);
  return TimeUntilBatch() == absl::ZeroDuration();
}

absl::Duration RunningState::TimeUntilBatch() const {
  const absl::Duration now = task_.io.clock.Steady();
  const bool is_too_late =
      now >= task_.goal.deadline + kCommitPastDeadline && !task_.committer.has_unfinished();
  const bool must_land_first = !task_.pipeline.is_idle() &&
                               (landing_since_ || IsFlushDue() || task_.committer.owes_copies() ||
                                !task_.fatal.ok() || task_.membership.has_changed());
  if (leaves_the_rest() || is_too_late || must_land_first) return absl::InfiniteDuration();
  return task_.pipeline.TimeUntilBatch(is_hurried());
}

absl::Duration RunningState::TimeUntilDue() const {
  return std::min(TimeUntilBatch(), task_.pipeline.TimeUntilCheck());
}

bool RunningState::IsReplayDue() const {
  if (!task_.progress.replayed || !task_.intake.empty() || task_.committer.has_unfinished())
    return false;
  // Once the task is stopping, only what is under way is seen through.
  if (task_.goal.is_stopping()) return receipt_.delay.has_value();
  return task_.io.clock.Steady() >= replay_at_;
}

bool RunningState::StartBatch() {
  if (!IsBatchDue()) return false;
  has_just_maintained_ = false;
  task_.pipeline.Add(is_hurried(), task_.goal.deadline);
  return true;
}

bool RunningState::FollowBatches() {
  return task_.pipeline.Advance(task_.goal.deadline, [this](Receipt receipt, absl::Duration took) {
    receipt_ = std::move(receipt);
    if (task_.config.sink.stages) {
      OnStaged();
    } else {
      OnReceipt(took);
      OnCommitted();
    }
    MakeWayForMaintenance();
  });
}

// This begins only with a commit, or one slow batch would keep the other lanes from their first.
void RunningState::MakeWayForMaintenance() {
  const absl::Duration now = task_.io.clock.Steady();
  if (is_maintenance_due_ && !landing_since_ && now >= maintain_at_ && !task_.goal.is_stopping())
    landing_since_ = now;
}

SinkCall RunningState::Replay() {
  has_just_maintained_ = false;
  BatchSizer& sizer = task_.pipeline.sizer();
  auto run = [this, limit = sizer.limit(), deadline = task_.goal.deadline] -> absl::Status {
    ASSIGN_OR_RETURN(receipt_, task_.committer.Replay(limit, deadline));
    return absl::OkStatus();
  };
  auto then = [this, &sizer, began = task_.io.clock.Steady()](const absl::Status& status) {
    if (!status.ok()) {
      sizer.OnFailure(status, sizer.limit());
      return OnFailure(status);
    }
    const absl::Duration took = task_.io.clock.Steady() - began;
    sizer.OnCommit(receipt_.records, took);
    OnReceipt(took);
    OnReplayed();
    return NextState::kSame;
  };
  return {std::move(run), then};
}

SinkCall RunningState::Flush() {
  auto then = [this, staged = *std::exchange(staged_, std::nullopt),
               began = task_.io.clock.Steady()](const absl::Status& status) {
    if (!status.ok()) return OnFailure(status);
    task_.counters.expired_letters = task_.committer.expired_letters();
    if (!staged.has_batches) return NextState::kSame;
    receipt_ = {.is_whole = true, .counts = staged.counts};
    is_mirror_due_ = true;
    OnReceipt(task_.io.clock.Steady() - began);
    OnCommitted();
    return NextState::kSame;
  };
  return {[this] { return task_.committer.Flush(); }, then};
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
    DealOutAgain();
    return NextState::kSame;
  };
  return {std::move(run), then};
}

SinkCall RunningState::Diagnose() {
  auto run = [this, assignment = task_.membership.assignment(), failure = task_.intake.failure()] {
    return task_.committer.Diagnose(assignment, failure);
  };
  return {std::move(run), [this](const absl::Status& status) { return OnFailure(status); }};
}

// Acting on how it went.

void RunningState::OnReceipt(absl::Duration took) {
  if (receipt_.has_moved()) task_.counters.AddCommit(took, task_.io.clock.Wall());
  task_.fatal.Update(receipt_.halt);
  if (!receipt_.delay || receipt_.delay->trouble.ok()) return EndOutage();
  // errors.retry_timeout is for a connector that stands still.
  if (receipt_.records > 0) task_.outage.Interrupt();
  ++task_.counters.retries;
  task_.NoteOutage(receipt_.delay->trouble);
}

void RunningState::OnStaged() {
  task_.window_status = task_.windows.status();
  task_.fatal.Update(receipt_.halt);
  if (!staged_) staged_ = Staged{};
  staged_->counts += receipt_.counts;
  staged_->has_batches = true;
  // Only a flush can show that an outage is over.
  const bool may_linger = !receipt_.wants_flush && !task_.outage.is_ongoing();
  staged_->flush_at =
      std::min(staged_->flush_at, may_linger ? receipt_.read_since + task_.config.batch.linger
                                             : -absl::InfiniteDuration());
  staged_->has_last_batch = is_time_to_flush();
}

void RunningState::OnCommitted() {
  task_.window_status = task_.windows.status();
  if (std::exchange(is_mirror_due_, false)) MirrorOffsets();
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
  task_.counters.expired_letters = task_.committer.expired_letters();
  is_maintenance_due_ |= task_.committer.needs_maintenance();
  const absl::Duration now = task_.io.clock.Steady();
  const absl::Duration took = now - std::exchange(landing_since_, std::nullopt).value_or(now);
  maintain_at_ = now;
  if (!task_.committer.is_behind_with_chunks())
    maintain_at_ += std::min(took * kRestPerMaintenance, kLongestWithoutMaintenance);
  if (task_.committer.has_staged() && !staged_)
    staged_ = {.flush_at = now + kLingersForMaintenance * task_.config.batch.linger};
  // Reading the ledger proves little while records wait that could not be written.
  const Intake& intake = task_.intake;
  if (!task_.progress.replayed && !(staged_ && staged_->has_batches) && intake.empty() &&
      intake.failure().ok() && (task_.progress.lag.records() == 0 || intake.is_caught_up()))
    EndOutage();
}

// Maintenance may have connected more lanes.
void RunningState::DealOutAgain() {
  const size_t lanes = task_.committer.lanes_in_use();
  if (lanes == task_.intake.lanes_in_use() || task_.goal.is_stopping()) return;
  task_.intake.set_lanes_in_use(lanes);
  task_.intake.Start(task_.committer.lease().positions);
  is_drained_ = false;
}

void RunningState::EndOutage() {
  const bool registry_is_failing = !task_.intake.pause().message().empty();
  if (!registry_is_failing) task_.outage.End();
}

NextState RunningState::OnFailure(const absl::Status& cause) {
  staged_.reset();
  task_.progress.reading_from = task_.committer.lease().positions;
  return task_.OnFailure(cause);
}

void RunningState::MirrorOffsets() {
  const std::vector<Position>& positions = task_.committer.stored_positions();
  if (positions == mirrored_) return;
  mirrored_ = positions;
  task_.io.group.Mirror(positions);
}

}  // namespace oncesink
