#pragma once

#include <vector>

#include "connector/source/source.h"
#include "idempotency/ledger/plan.h"
#include "sinks/batch.h"

namespace oncesink {

// Gathers the records of a predecessor's plan. They must all be in the first batch, in the order
// that they had, and before any other: another copy of an ID might otherwise be chosen.
class Resumption {
 public:
  static absl::StatusOr<Resumption> Of(absl::Span<const Position> from);

  // Takes note of the event, and returns whether it is a record of the plan.
  absl::StatusOr<bool> Admit(const Reader::Event& event);
  bool is_complete() const { return incomplete_ == 0; }

  void Sort(std::vector<Arrival>& arrivals) const;
  // Where reading goes on, once it is complete.
  const std::vector<Position>& ends() const { return ends_; }

 private:
  std::vector<std::vector<PlanEntry>> plans_;  // These three by slot.
  std::vector<Position> ends_;
  std::vector<bool> complete_;
  size_t incomplete_ = 0;
};

}  // namespace oncesink
