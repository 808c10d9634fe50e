#pragma once

#include <optional>
#include <vector>

#include "connector/task/context.h"

namespace oncesink {

// The task holds a lease, and commits what its intake reads. Between commits it replays marked dead
// letters, copies new ones to errors.topic, and maintains the ledger.
class RunningState {
 public:
  explicit RunningState(TaskContext& task) : task_(task) {}

  // Returns the flush, if one is due. That comes even before a new assignment.
  std::optional<SinkCall> DueFlush();
  // Returns the copying of dead letters, if any is owed. That comes even before the task's end.
  std::optional<SinkCall> OwedCall();
  // Returns nothing if nothing is due, or a batch comes first.
  std::optional<SinkCall> NextCall();
  // Returns false if none is due. With no call due either, a task that is stopping has finished.
  bool StartBatch();
  // Moves the batches in flight on. Returns whether there was anything to do.
  bool FollowBatches();
  // Returns how long until one of those two has something to do, unless there is news.
  absl::Duration TimeUntilDue() const;
  NextState OnFailure(const absl::Status& cause);

  void OnMetadata() { is_maintenance_due_ = is_mirror_due_ = true; }
  // Shows the positions as the consumer group's offsets, for tools that watch those.
  void MirrorOffsets();

 private:
  // What a sink has staged. It counts only once it is flushed.
  struct Staged {
    Counts counts;
    bool has_batches = false;  // Otherwise it is only maintenance.
    absl::Duration flush_at = absl::InfiniteDuration();
    bool has_last_batch = false;  // It was staged after that time.
  };

  bool leaves_the_rest() const { return receipt_.delay && receipt_.delay->is_final; }
  bool is_time_to_flush() const { return staged_ && task_.io.clock.Steady() >= staged_->flush_at; }
  bool is_hurried() const { return task_.goal.is_stopping() || is_drained_ || is_time_to_flush(); }
  bool IsBatchDue();
  absl::Duration TimeUntilBatch() const;
  bool IsReplayDue() const;
  bool IsFlushDue() const;
  void MakeWayForMaintenance();
  SinkCall Flush();
  SinkCall Replay();
  SinkCall Maintain();
  SinkCall Diagnose();

  void OnStaged();
  void OnCommitted();
  void OnReplayed();
  void OnReceipt(absl::Duration took);
  void OnMaintained();
  void DealOutAgain();
  void EndOutage();

  TaskContext& task_;
  Receipt receipt_;  // It is that of the last commit or replay.
  std::optional<Staged> staged_;
  bool is_maintenance_due_ = true;
  bool is_mirror_due_ = false;
  // Batches that keep coming make way for maintenance no sooner than this.
  absl::Duration maintain_at_ = -absl::InfiniteDuration();
  std::optional<absl::Duration> landing_since_;  // No batch has been begun since then, to make way.
  bool has_just_maintained_ = false;
  bool has_maintained_at_stop_ = false;
  bool is_drained_ = false;
  absl::Duration replay_at_ = -absl::InfiniteDuration();
  std::vector<Position> mirrored_;
};

}  // namespace oncesink
