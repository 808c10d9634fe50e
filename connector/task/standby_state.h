#pragma once

#include <optional>

#include "connector/task/context.h"

namespace oncesink {

// The task has nothing to read: it waits for its group, or another task has the scopes. In a worker
// that has no scope at all, one task keeps the spare windows loaded, so that a takeover is quick.
class StandbyState {
 public:
  // A task that has just lost its scopes waits longer before it loads any.
  static void PutOffFollowing(TaskContext& task);

  // With `is_joining`, the group has not yet said what the task gets.
  StandbyState(TaskContext& task, bool is_joining) : task_(task), is_joining_(is_joining) {}

  bool is_joining() const { return is_joining_; }
  std::optional<SinkCall> NextCall();

 private:
  SinkCall GiveUpWindows();
  SinkCall Follow();
  void OnFollowed(const absl::Status& status, absl::Duration took);

  TaskContext& task_;
  const bool is_joining_;
  bool is_whole_ = true;     // The last call has left nothing to load.
  bool is_loading_ = false;  // It has listed the chunks, and has more of them to load.
  absl::Duration listed_in_;
  int failures_ = 0;
};

}  // namespace oncesink
