#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "clients/kafka/topic.h"
#include "connector/task/status.h"

namespace oncesink {

// Knows how far a task is behind, also while its sink cannot be asked.
class LagMeter {
 public:
  // Takes what is committed now. The partitions must be the same at each call.
  void OnPositions(absl::Span<const Position> positions, absl::Time now) {
    for (size_t slot = 0; slot < positions.size(); ++slot) {
      if (slot == places_.size()) places_.push_back({positions[slot].partition});
      places_[slot].next = positions[slot].next;
    }
    Count(now);
    waiting_since_ = now;
  }

  // A partition is missing if its leader could not be asked.
  void OnEnds(const Offsets& ends, absl::Time now) {
    for (Place& place : places_) {
      if (const auto end = ends.find(place.partition); end != ends.end()) place.end = end->second;
    }
    Count(now);
  }

  int64_t records() const { return records_; }
  // With no buffered record to tell its own age, one has waited since the last progress.
  std::optional<Lag> lag(std::optional<absl::Time> oldest_buffered, absl::Time now) const {
    if (places_.empty()) return std::nullopt;
    const absl::Time since = oldest_buffered.value_or(records_ > 0 ? waiting_since_ : now);
    return Lag{records_, std::max(now - since, absl::ZeroDuration())};
  }

 private:
  struct Place {
    Partition partition;
    NextOffset next{};
    NextOffset end{};
  };

  void Count(absl::Time now) {
    if (records_ == 0) waiting_since_ = now;
    records_ = 0;
    for (const Place& place : places_) records_ += Distance(place.next, place.end);
  }

  std::vector<Place> places_;
  int64_t records_ = 0;
  absl::Time waiting_since_;
};

}  // namespace oncesink
