#include "connector/audit/copies.h"

#include <ranges>

#include "absl/container/inlined_vector.h"
#include "absl/numeric/int128.h"

namespace oncesink::audit {
namespace {

class CopyJudge {
 public:
  CopyJudge(absl::Span<Copy> copies, bool is_all, const History& history)
      : copies_(copies), is_all_(is_all), history_(history) {}

  void Judge() {
    for (size_t i = 0; i < copies_.size(); ++i) {
      if (!copies_[i].is_entry) continue;
      copies_[i].fate = Fate::kProved;
      winners_.push_back(&copies_[i]);
      if (i + 1 < copies_.size() && copies_[i + 1].slot == copies_[i].slot &&
          copies_[i + 1].offset == copies_[i].offset)
        copies_[i + 1].fate = Fate::kProved;
    }
    const bool are_rivals = AreRivals();
    for (Copy& copy : copies_) {
      if (copy.fate != Fate::kPresumed) continue;
      if (!are_rivals) {
        copy.fate = FateOf(copy);
      } else {
        copy.fate = winners_.empty() ? FateOfFirst(copy) : Fate::kRival;
      }
      if (copy.fate == Fate::kPresumed || copy.fate == Fate::kLikely) winners_.push_back(&copy);
    }
  }

 private:
  // Producers choose timestamps freely, so a difference may not fit 64 bits.
  bool IsWithinTtl(int64_t timestamp_ms, int64_t delivered_ms, int times = 1) const {
    return absl::int128(timestamp_ms) - delivered_ms < absl::int128(history_.ttl_ms()) * times;
  }

  // A mended letter has spent its ID, whatever its record holds.
  bool MayHaveSpentId(const Copy& copy) const {
    if (copy.fate == Fate::kLettered) return history_[copy.slot].WasReadAgain(copy.offset);
    return copy.fate != Fate::kRefused || history_[copy.slot].position.replays.mended_letters() > 0;
  }

  // Returns whether they lie in several partitions, and it does not matter which was written.
  bool AreRivals() const {
    if (!is_all_ || !winners_.empty() || copies_.front().slot == copies_.back().slot) return false;
    const Copy* first = nullptr;
    bool are_apart = false;
    int64_t oldest_ms = std::numeric_limits<int64_t>::max();
    int64_t newest_ms = kNeverMs;
    for (const Copy& copy : copies_) {
      if (!MayHaveSpentId(copy)) continue;
      if (first == nullptr) first = &copy;
      if (copy.fate != Fate::kPresumed || copy.effect != first->effect) return false;
      are_apart |= copy.slot != first->slot;
      oldest_ms = std::min(oldest_ms, copy.timestamp_ms);
      newest_ms = std::max(newest_ms, copy.timestamp_ms);
    }
    return are_apart && IsWithinTtl(newest_ms, oldest_ms);
  }

  // Timestamps are only roughly in order, so the doubt lasts for a second TTL.
  Fate FateOfFirst(const Copy& copy) const {
    const int64_t unseen_ms = history_.scope_of(copy.slot).unseen_through_ms;
    const bool may_follow_unseen =
        unseen_ms != kNeverMs && IsWithinTtl(copy.timestamp_ms, unseen_ms, /*times=*/2);
    return may_follow_unseen ? Fate::kLikely : Fate::kPresumed;
  }

  Fate FateOf(const Copy& copy) const {
    const bool is_in_order = !history_[copy.slot].MayBeOutOfOrder(copy.offset);
    const auto precedes = [&](const Copy& other) {
      return other.slot == copy.slot && other.offset < copy.offset;
    };
    for (const Copy* winner : std::views::reverse(winners_)) {
      if (!IsWithinTtl(copy.timestamp_ms, winner->time_ms)) continue;
      if (precedes(*winner))
        return winner->is_entry && is_in_order ? Fate::kSureDuplicate : Fate::kDuplicate;
      if (winner->is_entry && IsWithinTtl(winner->timestamp_ms, copy.time_ms))
        return Fate::kDuplicate;
    }
    if (!is_all_) return Fate::kAmbiguous;
    // Any copy that may have come first and been written could have made this one a duplicate.
    Fate fate = FateOfFirst(copy);
    for (const Copy& other : copies_) {
      const bool comes_later = other.slot == copy.slot && !precedes(other);
      if (&other == &copy || !MayHaveSpentId(other) || (comes_later && is_in_order) ||
          !IsWithinTtl(copy.timestamp_ms, other.time_ms))
        continue;
      if (other.slot != copy.slot || other.fate == Fate::kAmbiguous) return Fate::kAmbiguous;
      fate = Fate::kLikely;
    }
    return fate;
  }

  const absl::Span<Copy> copies_;
  const bool is_all_;
  const History& history_;
  absl::InlinedVector<const Copy*, 4> winners_;
};

}  // namespace

void CountWithoutId(Fate fate, PartitionHistory& partition) {
  partition.proved += static_cast<int>(fate == Fate::kProved);
  partition.written += static_cast<int>(fate == Fate::kProved || fate == Fate::kPresumed);
  partition.refused += static_cast<int>(fate == Fate::kRefused);
}

void JudgeCopies(absl::Span<Copy> copies, bool is_all, History& history) {
  // A bad copy of a delivered message is a duplicate. One with a delivery of its own was mended.
  const bool may_be_delivered = !is_all || std::ranges::any_of(copies, [](const Copy& copy) {
    return copy.is_entry || copy.fate == Fate::kPresumed;
  });
  for (size_t i = 1; i < copies.size(); ++i) {
    if (copies[i].fate == Fate::kRefused && copies[i - 1].is_entry &&
        copies[i - 1].slot == copies[i].slot && copies[i - 1].offset == copies[i].offset)
      ++history.partitions()[copies[i].slot].refused;
  }
  CopyJudge(copies, is_all, history).Judge();
  for (const Copy& copy : copies) {
    if (!copy.is_entry && (copy.fate != Fate::kRefused || !may_be_delivered))
      CountWithoutId(copy.fate, history.partitions()[copy.slot]);
  }
}

}  // namespace oncesink::audit
