#pragma once

#include <vector>

#include "base/clock.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink {

// Finds the dead letters that are past errors.retention, a bounded number at a time. One thread at
// a time uses it.
class LetterExpiry {
 public:
  LetterExpiry(absl::Duration retention, LedgerView& ledger, const Clock& clock)
      : retention_(retention), ledger_(ledger), clock_(clock) {}

  // Returns some of the lease's. It asks the ledger only when a look is due.
  absl::StatusOr<std::vector<LetterRef>> Find(const Lease& lease);
  // Returns whether the look that is under way has more to read.
  bool has_more() const { return resume_at_.has_value(); }

 private:
  const absl::Duration retention_;
  LedgerView& ledger_;
  const Clock& clock_;
  absl::Duration due_at_ = -absl::InfiniteDuration();
  std::optional<LetterRef> resume_at_;
};

}  // namespace oncesink
