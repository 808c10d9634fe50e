#pragma once

#include <memory>
#include <optional>

#include "connector/task/committer.h"
#include "connector/task/lane.h"

namespace oncesink {

// One batch, from when it is judged until it is committed or dropped. Only the task's thread calls
// it. Each step runs on the lane's thread, and has the batch to itself until Poll has seen its end.
class Flight {
 public:
  enum class State {
    kEncoded,  // The sink has nothing of it, or nothing any more.
    kBusy,     // A step is under way.
    kWritten,  // Its transaction is open.
    kCommitted,
  };

  // `lease` has the positions that the batches before it are expected to leave.
  Flight(const Lane& lane, size_t lane_index, Lease lease, const Pending& pending,
         Committer& committer);
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;

  absl::Status JudgeAndEncode(const JudgeRules& rules, std::optional<int32_t> turn);

  // Each of these starts a step. The first two take the lease as it is now.
  void WriteAhead(const Lease& lease, absl::Duration deadline);
  void Commit(const Lease& lease, absl::Duration deadline);
  void AskIfInTheWay();
  void Rollback();
  // Returns how the step went, once, when it has ended. Being in the way is Contended.
  std::optional<absl::Status> Poll();

  // Returns how long until a batch that is written should ask whether it is in the way.
  absl::Duration TimeUntilAsking() const { return ask_at_ - batch_.clock.Steady(); }
  // Returns whether it has waited too long for its turn. The batch before it may be waiting for it
  // where nobody sees, as in a pooler's queue.
  bool is_overdue() const;
  // The wait begins anew, since a batch before it has landed.
  void OnProgress() { waiting_since_ = batch_.clock.Steady(); }
  bool FollowRejects(int64_t rejects) { return encoded_->verdicts.FollowRejects(rejects); }

  State state() const { return state_; }
  bool is_committing() const { return is_committing_; }
  size_t lane() const { return lane_index_; }
  const Batch& batch() const { return batch_; }
  absl::Duration read_since() const { return read_since_; }
  // They are as encoding has left them.
  const Verdicts& expected() const { return *expected_; }
  // Returns whether a batch may be judged against expected().
  bool is_foreseeable() const { return is_foreseeable_; }
  const Committed& committed() const { return *committed_; }
  // It leaves out the wait for its turn.
  absl::Duration time_in_sink() const { return time_in_sink_; }

 private:
  void Start(State on_success, absl::AnyInvocable<absl::Status()> step);

  Sink& sink_;
  const size_t lane_index_;
  const absl::Duration read_since_;
  Job<absl::Status> job_;
  Lease lease_;
  Batch batch_;
  std::unique_ptr<Encoded> encoded_;
  std::optional<Verdicts> expected_;
  bool is_foreseeable_ = false;
  std::optional<Committed> committed_;

  State state_ = State::kEncoded;
  State on_success_ = State::kEncoded;
  bool is_committing_ = false;
  absl::Duration time_in_sink_;
  bool is_written_ = false;
  absl::Duration waiting_since_;
  absl::Duration ask_at_;
};

}  // namespace oncesink
