#pragma once

#include <vector>

#include "connector/source/source.h"
#include "sinks/unfinished.h"

namespace oncesink {

// Gathers the records that a sink has left unfinished. They must all be in the first batch, in the
// order that they had, and before any other: another copy of an ID might otherwise be chosen.
class UnfinishedGatherer {
 public:
  // `list` may be unset, if the ledger was last used by another kind of sink.
  static absl::StatusOr<UnfinishedGatherer> Of(absl::Span<const Position> from,
                                               const ListUnfinished& list);

  // Takes note of the event, and returns whether it is one of the records.
  absl::StatusOr<bool> Admit(const Reader::Event& event);
  bool is_complete() const { return incomplete_ == 0; }

  // Puts the records in the order that they had.
  void Sort(std::vector<Arrival>& arrivals) const;
  // Reading goes on from here, once all are gathered.
  const std::vector<Position>& ends() const { return ends_; }

 private:
  std::vector<std::vector<UnfinishedRecord>> records_;  // These three are by slot.
  std::vector<Position> ends_;
  std::vector<bool> complete_;
  size_t incomplete_ = 0;
};

}  // namespace oncesink
