#include "connector/task/letter_expiry.h"

#include <algorithm>

namespace oncesink {
namespace {

constexpr size_t kLettersPerLook = 1000;
constexpr absl::Duration kLongestBetweenLooks = absl::Minutes(10);

}  // namespace

absl::StatusOr<std::vector<LetterRef>> LetterExpiry::Find(const Lease& lease) {
  std::vector<LetterRef> expired;
  if (retention_ == absl::InfiniteDuration() || (!has_more() && clock_.Steady() < due_at_))
    return expired;
  due_at_ = clock_.Steady() + std::min(retention_ / 10, kLongestBetweenLooks);
  const int64_t through_ms = absl::ToUnixMillis(clock_.Wall() - retention_);
  const LetterRef first = std::exchange(resume_at_, std::nullopt).value_or(LetterRef());
  size_t seen = 0;
  for (const Position& position : lease.positions) {
    if (position.counts.rejected == 0 || position.partition < first.partition) continue;
    // Letters grow younger with their offsets, unless the partition was read again or recreated.
    const bool is_in_order = position.replays.reread_ms < through_ms;
    RETURN_IF_ERROR(ledger_.ScanDeadLetters(
        std::max(first, LetterRef{position.partition}), [&](const DeadLetter& letter) {
          if (letter.partition != position.partition) return false;
          if (++seen > kLettersPerLook) {
            resume_at_ = letter.ref();
            return false;
          }
          const bool is_old = letter.rejected_ms <= through_ms;
          if (is_old) expired.push_back(letter.ref());
          return is_old || !is_in_order ||
                 position.counts.read() > std::to_underlying(position.next);
        }));
    if (has_more()) break;
  }
  return expired;
}

}  // namespace oncesink
