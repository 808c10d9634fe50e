#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connector/task/context.h"

namespace oncesink {

// The task has scopes and no lease that it can trust. It loads the IDs of those that are new to it,
// while their old owner is still at work. Then it claims them in the ledger, loads the few IDs that
// have come since, and starts reading from the stored positions. It also comes here after every
// outage, since only a claim tells what was stored.
class ClaimingState {
 public:
  explicit ClaimingState(TaskContext& task) : task_(task) {}

  bool is_loading() const { return phase_ == Phase::kLoad || loads_ahead_ > 0; }
  std::optional<SinkCall> NextCall();

 private:
  enum class Phase { kGatherSpares, kListAhead, kLoadAhead, kFindTaken, kClaim, kLoad };

  SinkCall GatherSpares();
  SinkCall ListAhead();
  SinkCall LoadAhead();
  SinkCall FindTaken();
  SinkCall Claim();
  bool LacksWholeScopes() const;
  NextState OnPreloadFailure(const absl::Status& cause);
  NextState OnClaimed(const absl::Status& status);
  NextState OnLoaded(const absl::Status& status);
  void StartReading();

  TaskContext& task_;
  Phase phase_ = Phase::kGatherSpares;
  int listings_ = 0;
  int loads_ahead_ = 0;
  int loads_before_listing_ = 0;
  bool has_listed_ = false;
  std::vector<std::string> taken_;
};

}  // namespace oncesink
