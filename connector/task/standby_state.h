#pragma once

#include <optional>

#include "connector/task/context.h"

namespace oncesink {

// The task has nothing to read: it waits for its group, or another task has the scopes. Where it
// can tell what it would take over, it keeps those IDs loaded, so that a takeover is quick.
class StandbyState {
 public:
  // A task that has just lost its scopes waits longer before it loads any.
  static void PutOffFollowing(TaskContext& task);

  // With `is_joining`, the group has not yet said what the task gets.
  StandbyState(TaskContext& task, bool is_joining);

  bool is_joining() const { return is_joining_; }
  std::optional<SinkCall> NextCall();

 private:
  SinkCall Follow(absl::AnyInvocable<absl::Status()> run);
  void OnFollowed(const absl::Status& status, absl::Duration took);

  TaskContext& task_;
  const bool is_joining_;
  const absl::Duration forget_at_;
  bool is_loading_ = false;  // It has listed the chunks, and has more of them to load.
  absl::Duration listed_in_;
  int failures_ = 0;
};

}  // namespace oncesink
