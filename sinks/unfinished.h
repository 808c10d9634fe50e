// A sink that cannot roll back may have begun records that lie past their stored position. Those
// are unfinished. The next batch must hold them all, first and in the order that they had, and must
// judge them as before. Otherwise it might choose another copy of an ID than the one that was sent.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sinks/batch.h"

namespace oncesink {

// What an earlier commit has decided about one such record.
struct UnfinishedRecord {
  Offset offset{};
  // If the record at that offset has another epoch, the log was cut back and it is another record.
  int32_t leader_epoch = kNoLeaderEpoch;
  uint32_t turn = 0;  // Its place among the unfinished records of all partitions.
  // It holds whatever the config says now. With none, the record is judged anew.
  std::optional<Verdict> verdict;
  std::string reason;  // Why it is rejected.
};

// Returns a position's unfinished records, in the order of their offsets. It does no I/O, and any
// thread may call it. A sink that can roll back has no such function.
using ListUnfinished =
    std::function<absl::StatusOr<std::vector<UnfinishedRecord>>(const Position&)>;

// Calls `visit` with the index of each arrival that has an entry, and with that entry. Each slot's
// entries are in the order of their offsets.
template <typename Entry, typename Visit>
void MatchArrivals(absl::Span<const Arrival> arrivals, std::vector<std::vector<Entry>> by_slot,
                   Visit visit) {
  std::vector<size_t> next(by_slot.size());
  for (size_t i = 0; i < arrivals.size(); ++i) {
    const Record& record = arrivals[i].record;
    std::vector<Entry>& entries = by_slot[arrivals[i].slot];
    size_t& at = next[arrivals[i].slot];
    while (at < entries.size() && entries[at].offset < record.offset) ++at;
    if (at < entries.size() && entries[at].offset == record.offset &&
        entries[at].leader_epoch == record.leader_epoch)
      visit(i, std::move(entries[at++]));
  }
}

}  // namespace oncesink
