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
  // Returns nothing if nothing is due. A task that is stopping has then finished.
  std::optional<SinkCall> NextCall();

  void OnMetadata() { is_maintenance_due_ = true; }
  // Shows the positions as the consumer group's offsets, for tools that watch those.
  void MirrorOffsets();

 private:
  using Store = absl::AnyInvocable<absl::StatusOr<Receipt>()>;

  bool IsCommitDue();
  bool IsReplayDue() const;
  SinkCall Commit();
  SinkCall Replay();
  SinkCall Maintain();
  SinkCall Diagnose();
  SinkCall CallToStore(Store store, void (RunningState::*on_stored)());

  void OnCommitted();
  void OnReplayed();
  void OnReceipt(absl::Duration took);
  void OnMaintained();
  void EndOutage();
  NextState OnFailure(const absl::Status& cause);

  TaskContext& task_;
  Receipt receipt_;  // It is that of the last commit or replay.
  bool is_maintenance_due_ = true;
  bool has_just_maintained_ = false;
  bool has_maintained_at_stop_ = false;
  bool is_drained_ = false;
  absl::Duration replay_at_ = -absl::InfiniteDuration();
  std::vector<Position> mirrored_;
};

}  // namespace oncesink
