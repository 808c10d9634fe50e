#include "connector/task/unfinished_gatherer.h"

#include <algorithm>

namespace oncesink {

absl::StatusOr<UnfinishedGatherer> UnfinishedGatherer::Of(absl::Span<const Position> from,
                                                          const ListUnfinished& list) {
  UnfinishedGatherer gatherer;
  for (const Position& position : from) {
    std::vector<UnfinishedRecord>& records = gatherer.records_.emplace_back();
    if (list) {
      ASSIGN_OR_RETURN(records, list(position));
    }
    const bool has_some = HasUnfinished(position);
    gatherer.ends_.push_back({position.partition, position.topic_id, UnfinishedEnd(position),
                              has_some ? kNoLeaderEpoch : position.leader_epoch});
    gatherer.complete_.push_back(!has_some);
    gatherer.incomplete_ += has_some ? 1 : 0;
  }
  return gatherer;
}

absl::StatusOr<bool> UnfinishedGatherer::Admit(const Reader::Event& event) {
  if (complete_[event.slot]) return false;
  Position& end = ends_[event.slot];
  const bool is_record = event.kind == Reader::Event::Kind::kRecord;
  // Compaction may have removed the last of them, and then this is a later one.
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

void UnfinishedGatherer::Sort(std::vector<Arrival>& arrivals) const {
  std::ranges::stable_sort(arrivals, {}, [this](const Arrival& arrival) {
    const std::vector<UnfinishedRecord>& records = records_[arrival.slot];
    const auto entry =
        std::ranges::lower_bound(records, arrival.record.offset, {}, &UnfinishedRecord::offset);
    return entry != records.end() ? entry->turn : std::numeric_limits<uint32_t>::max();
  });
}

}  // namespace oncesink
