#include "connector/task/flight.h"

#include <algorithm>

namespace oncesink {
namespace {

// Most turns come at once, so a batch first waits a little, and then asks less and less often.
constexpr absl::Duration kFirstAskAfter = absl::Milliseconds(20);
constexpr absl::Duration kLongestBetweenAsks = absl::Milliseconds(200);
// Batches are sized to take a second at most.
constexpr absl::Duration kLongestWaitForTurn = absl::Seconds(2);

}  // namespace

Flight::Flight(const Lane& lane, size_t lane_index, Lease lease, const Pending& pending,
               Committer& committer)
    : sink_(lane.sink),
      lane_index_(lane_index),
      read_since_(pending.since),
      job_(lane.executor),
      lease_(std::move(lease)),
      batch_(committer.MakeBatch(lease_, pending)) {}

absl::Status Flight::JudgeAndEncode(const JudgeRules& rules, std::optional<int32_t> turn) {
  batch_.turn = turn;
  ASSIGN_OR_RETURN(encoded_, sink_.Encode(batch_, Judge(batch_, rules)));
  expected_ = encoded_->verdicts;
  is_foreseeable_ = encoded_->is_foreseeable && expected_->halt().ok();
  return absl::OkStatus();
}

void Flight::Start(State on_success, absl::AnyInvocable<absl::Status()> step) {
  state_ = State::kBusy;
  on_success_ = on_success;
  job_.Start(std::move(step));
}

void Flight::WriteAhead(const Lease& lease, absl::Duration deadline) {
  lease_ = lease;
  batch_.deadline = deadline;
  Start(State::kWritten, [this] {
    const absl::Duration began = batch_.clock.Steady();
    absl::Status status = sink_.WriteAhead(batch_, *encoded_);
    time_in_sink_ += batch_.clock.Steady() - began;
    return status;
  });
}

void Flight::Commit(const Lease& lease, absl::Duration deadline) {
  lease_ = lease;
  batch_.deadline = deadline;
  is_committing_ = true;
  Start(State::kCommitted, [this] -> absl::Status {
    const absl::Duration began = batch_.clock.Steady();
    ASSIGN_OR_RETURN(committed_, sink_.Commit(batch_, *encoded_));
    time_in_sink_ += batch_.clock.Steady() - began;
    return absl::OkStatus();
  });
}

void Flight::AskIfInTheWay() {
  Start(State::kWritten, [this] {
    const absl::StatusOr<bool> is_in_the_way = sink_.IsInTheWay(batch_);
    if (!is_in_the_way.value_or(true)) return absl::OkStatus();
    absl::Status status = is_in_the_way.status();
    status.Update(sink_.Rollback());
    return status.ok() ? Contended("an earlier batch wants a row that it has locked") : status;
  });
}

void Flight::Rollback() {
  Start(State::kEncoded, [this] { return sink_.Rollback(); });
}

std::optional<absl::Status> Flight::Poll() {
  std::optional<absl::Status> status = job_.Take();
  if (!status) return std::nullopt;
  state_ = status->ok() ? on_success_ : State::kEncoded;
  is_committing_ = false;
  const absl::Duration now = batch_.clock.Steady();
  // Progress during its own write does not shorten the wait.
  if (!is_written_) waiting_since_ = now;
  is_written_ = true;
  ask_at_ = now + std::clamp(now - waiting_since_, kFirstAskAfter, kLongestBetweenAsks);
  return status;
}

bool Flight::is_overdue() const {
  return batch_.clock.Steady() - waiting_since_ > std::max(kLongestWaitForTurn, time_in_sink_);
}

}  // namespace oncesink
