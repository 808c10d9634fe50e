#pragma once

#include <string_view>
#include <vector>

#include "sinks/planned/plan.h"
#include "sinks/verdicts.h"

namespace oncesink::planned {

// The plan's entry for each record of one batch. It starts as the lease has it stored, and ends as
// what the commit stores. The batch and the verdicts must outlive it.
class BatchPlan {
 public:
  static absl::StatusOr<BatchPlan> Of(const Batch& batch, Verdicts& verdicts);

  const Batch& batch() const { return *batch_; }
  Verdicts& verdicts() const { return *verdicts_; }
  PlanEntry& operator[](size_t i) { return entries_[i]; }
  const PlanEntry& operator[](size_t i) const { return entries_[i]; }

  // Rejects a write that cannot be built, or that the endpoint has refused.
  void Reject(size_t i, std::string_view reason);

  // Returns whether any write is in no request.
  bool HasOpenWrites() const;
  // Takes every write out of its request.
  void OpenPlanned();
  // Returns how many records at the start of the batch need no more sending.
  size_t CountSettled() const;
  // Returns whether write `i` may not be planned until an earlier copy has been delivered.
  bool AwaitsEarlierCopy(size_t i) const;
  // Returns whether duplicate `i` would take effect if its original were refused.
  bool MayYetBeWritten(size_t i) const;

  // Returns the lease's positions, each with a plan of its records that the commit does not cover.
  std::vector<Position> PositionsToStore() const { return PositionsToStore(verdicts_->size()); }
  // Does the same for a commit that covers only the records before `first`.
  std::vector<Position> PositionsToStore(size_t first) const;

 private:
  BatchPlan(const Batch& batch, Verdicts& verdicts)
      : batch_(&batch), verdicts_(&verdicts), entries_(batch.arrivals.size()) {}

  std::vector<bool> FindCopiesOfWrites() const;
  std::vector<bool> FindToTryAgain() const;
  PlanEntry EntryToStore(size_t i, bool is_copy_of_write, bool try_again) const;

  const Batch* batch_;
  Verdicts* verdicts_;
  std::vector<PlanEntry> entries_;
};

}  // namespace oncesink::planned
