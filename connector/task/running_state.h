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
  bool leaves_the_rest() const { return receipt_.delay && receipt_.delay->is_final; }
  bool is_hurried() const { return task_.goal.is_stopping() || is_drained_; }
  bool IsBatchDue();
  absl::Duration TimeUntilBatch() const;
  bool IsReplayDue() const;
  void MakeWayForMaintenance();
  SinkCall Replay();
  SinkCall Maintain();
  SinkCall Diagnose();

  void OnCommitted();
  void OnReplayed();
  void OnReceipt(absl::Duration took);
  void OnMaintained();
  void DealOutAgain();
  void EndOutage();

  TaskContext& task_;
  Receipt receipt_;  // It is that of the last commit or replay.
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
