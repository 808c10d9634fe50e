#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"
#include "idempotency/ledger/position.h"

namespace oncesink::planned {

// What a StepSink keeps in a position. This is a stored format: see docs/ledger.md.
struct StepState {
  // The state of another kind of sink counts as none.
  static absl::StatusOr<StepState> Of(const Position& position, std::string_view store);
  std::string Pack() const;

  std::string store;
  // It changes with each attempt, so that each is preceded by a fenced write.
  uint64_t attempts = 0;
  std::string fence;  // The last attempt went through it.
  std::string note;
};

}  // namespace oncesink::planned
