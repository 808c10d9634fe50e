#pragma once

#include <optional>

#include "connector/task/context.h"

namespace oncesink {

// The task has scopes and no lease that it can trust. It claims them in the ledger, loads the IDs
// that its windows lack, and starts reading from the stored positions. It also comes here after
// every outage, since only a claim tells what was stored.
class ClaimingState {
 public:
  explicit ClaimingState(TaskContext& task) : task_(task) {}

  bool is_loading() const { return is_loading_; }
  std::optional<SinkCall> NextCall();

 private:
  NextState OnClaimed(const absl::Status& status);
  NextState OnLoaded(const absl::Status& status);
  void StartReading();

  TaskContext& task_;
  bool is_loading_ = false;
};

}  // namespace oncesink
