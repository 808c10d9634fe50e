#include "connector/task/resumption.h"

#include <algorithm>

namespace oncesink {

absl::StatusOr<Resumption> Resumption::Of(absl::Span<const Position> from) {
  Resumption resumption;
  for (const Position& position : from) {
    ASSIGN_OR_RETURN(resumption.plans_.emplace_back(), UnpackPlan(position));
    const bool planned = HasPlan(position);
    resumption.ends_.push_back({position.partition, position.topic_id, PlanEnd(position),
                                planned ? kNoLeaderEpoch : position.leader_epoch});
    resumption.complete_.push_back(!planned);
    resumption.incomplete_ += planned ? 1 : 0;
  }
  return resumption;
}

absl::StatusOr<bool> Resumption::Admit(const Reader::Event& event) {
  if (complete_[event.slot]) return false;
  Position& end = ends_[event.slot];
  const bool is_record = event.kind == Reader::Event::Kind::kRecord;
  // Compaction may have removed the plan's last record, and then this is a later one.
  const NextOffset reached = is_record ? After(event.record.offset) : event.next;
  if (!is_record && reached < end.next) {
    return Unavailable(end.partition, " ends at ", reached, ", but records up to ", end.next,
                       " may have been sent. If its log was cut back, go on with: oncesink offsets "
                       "reset FILE --topic ",
                       end.partition.topic, " --partition ", end.partition.index, " --to OFFSET");
  }
  if (is_record && reached == end.next) end.leader_epoch = event.record.leader_epoch;
  if (reached >= end.next) {
    complete_[event.slot] = true;
    --incomplete_;
  }
  return is_record && reached <= end.next;
}

void Resumption::Sort(std::vector<Arrival>& arrivals) const {
  std::ranges::stable_sort(arrivals, {}, [this](const Arrival& arrival) {
    const std::vector<PlanEntry>& plan = plans_[arrival.slot];
    const auto entry =
        std::ranges::lower_bound(plan, arrival.record.offset, {}, &PlanEntry::offset);
    return entry != plan.end() ? entry->turn : std::numeric_limits<uint32_t>::max();
  });
}

}  // namespace oncesink
