#pragma once

#include <set>
#include <string>

#include "absl/random/random.h"
#include "idempotency/ledger/ledger.h"
#include "sinks/planned/step.h"
#include "sinks/planned/step_state.h"

namespace oncesink::planned {

// A fence is a name in the store through which one worker writes, such as an alias. The ledger has
// it before anything is sent through it, and whoever sends next removes it first. A name is never
// used again, so a request that comes late finds nothing. One thread at a time uses this.
class Fences {
 public:
  // Each name starts with `mark`. The store must outlive this.
  Fences(StepStore& store, std::string_view mark, const LedgerConfig& ledger);

  // Shuts every fence that the states name and that is not to be used any more. Returns the one to
  // use now.
  absl::StatusOr<std::string> Take(const std::string& token, absl::Span<const StepState> states,
                                   absl::Time now);
  // Call it when a request through the present one may still be on its way.
  void Retire();
  absl::Status ShutAll();

 private:
  bool IsForgotten(std::string_view name, absl::Time now) const;

  StepStore& store_;
  const std::string prefix_;
  std::string token_;
  std::string current_;
  absl::Time made_at_;
  std::set<std::string> to_shut_;
  std::set<std::string> shut_;  // The lease's states may name these for long.
  absl::BitGen random_;
};

}  // namespace oncesink::planned
