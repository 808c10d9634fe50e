#include "connector/source/range_reader.h"

namespace oncesink {
namespace {

// Starting again without the partitions that are done costs about as much as so many records.
constexpr int64_t kMostPassedOver = 50'000;

}  // namespace

absl::Status RangeReader::Start(absl::Span<const Position> from) {
  at_.assign(from.begin(), from.end());
  return StartUnfinished();
}

absl::Status RangeReader::StartUnfinished() {
  std::vector<Position> from;
  slots_.clear();
  for (uint32_t slot = 0; slot < at_.size(); ++slot) {
    if (at_[slot].next >= ends_[slot]) continue;
    from.push_back(at_[slot]);
    slots_.push_back(slot);
  }
  unfinished_ = from.size();
  passed_over_ = 0;
  return inner_.Start(from);
}

absl::Status RangeReader::Next(Event& event) {
  while (!is_done()) {
    if (passed_over_ > kMostPassedOver) RETURN_IF_ERROR(StartUnfinished());
    RETURN_IF_ERROR(inner_.Next(event));
    if (event.kind == Event::Kind::kNothing) return absl::OkStatus();
    event.slot = slots_[event.slot];
    NextOffset& next = at_[event.slot].next;
    const NextOffset end = ends_[event.slot];
    const bool is_record = event.kind == Event::Kind::kRecord;
    const bool is_wanted = is_record && Before(event.record.offset) < end;
    if (next < end) {
      next = std::max(next, is_record ? After(event.record.offset) : event.next);
      if (next >= end) --unfinished_;
    }
    if (is_wanted) return absl::OkStatus();
    ++passed_over_;
  }
  event.kind = Event::Kind::kNothing;
  return absl::OkStatus();
}

int64_t RangeReader::offsets_left() const {
  int64_t left = 0;
  for (size_t slot = 0; slot < at_.size(); ++slot) left += Distance(at_[slot].next, ends_[slot]);
  return left;
}

}  // namespace oncesink
