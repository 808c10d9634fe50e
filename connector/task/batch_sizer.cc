#include "connector/task/batch_sizer.h"

#include <algorithm>
#include <limits>
#include <optional>

namespace oncesink {
namespace {

// Nothing is known of the sink yet, and this many rows of 3 ms take about a second.
constexpr size_t kLargestFirstBatch = 500;
constexpr double kLongestCommitSeconds = 1;
// Below this, the noise in a commit's time is larger than what a smaller batch could save.
constexpr double kShortCommitSeconds = 0.01;
// A larger size is kept unless it costs this much more for each record.
constexpr double kAboutAsFast = 1.15;
// A commit is mostly overhead if half of its records take more than this share of its time.
constexpr double kOverheadShare = 0.7;
// The load changes, so a size that has not been used for so many commits is tried again.
constexpr int64_t kCommitsRemembered = 48;
constexpr int64_t kCommitsHeldAfterFailure = 3;

}  // namespace

BatchSizer::BatchSizer(size_t largest, Mode mode) : mode_(mode) {
  for (size_t records = largest; records > 0; records /= 2) sizes_.push_back({records});
  std::ranges::reverse(sizes_);
  at_ = sizes_.size() - 1;
  while (mode == Mode::kByTime && limit() > kLargestFirstBatch) --at_;
}

// A batch may run a little past its limit. Taken for the next size, it would make that look fast.
size_t BatchSizer::IndexFor(size_t records) const {
  const auto size = std::ranges::lower_bound(
      sizes_, records, {}, [](const Size& one) { return one.records + one.records / 4; });
  return std::min<size_t>(size - sizes_.begin(), sizes_.size() - 1);
}

void BatchSizer::OnFailure(const absl::Status& cause, size_t records) {
  if (absl::IsPermissionDenied(cause)) return;
  at_ = std::max<size_t>(std::min(at_, IndexFor(records)), 1) - 1;
  held_until_ = commits_ + kCommitsHeldAfterFailure;
  for (Size& size : sizes_) size.known_until = 0;
}

void BatchSizer::OnCommit(size_t records, absl::Duration took) {
  ++commits_;
  if (mode_ == Mode::kOnlyAfterFailures) {
    if (commits_ >= held_until_) at_ = std::min(at_ + 1, sizes_.size() - 1);
    return;
  }
  if (records == 0) return;
  const size_t measured = IndexFor(records);
  Size& size = sizes_[measured];
  const double seconds = absl::ToDoubleSeconds(took);
  const double seconds_per_record = seconds / static_cast<double>(records);
  // A commit may be slow by chance, but never fast.
  const double weight =
      is_known(measured) && seconds_per_record > size.seconds_per_record ? 0.5 : 1;
  size.seconds += weight * (seconds - size.seconds);
  size.seconds_per_record += weight * (seconds_per_record - size.seconds_per_record);
  size.known_until = commits_ + kCommitsRemembered;
  // A batch that was far from full says nothing about the limit, unless even it was too slow.
  if (commits_ >= held_until_ && (measured >= at_ || IsTooSlow(measured))) at_ = Choose(measured);
}

// A single record has nothing smaller to be compared with, so two are worth a try.
bool BatchSizer::IsMostlyOverhead(size_t i) const {
  for (size_t smaller = i; smaller-- > 0;) {
    if (is_known(smaller)) return sizes_[smaller].seconds > kOverheadShare * sizes_[i].seconds;
  }
  return i == 0;
}

// If even small commits are slow, as with a distant standby, smaller ones would only do less.
bool BatchSizer::IsTooSlow(size_t i) const {
  return sizes_[i].seconds > kLongestCommitSeconds && !IsMostlyOverhead(i);
}

size_t BatchSizer::Choose(size_t measured) const {
  const bool was_too_slow = IsTooSlow(measured);
  // A larger size was no slower, so the records are not the cause.
  size_t larger = measured + 1;
  while (larger < sizes_.size() && !is_known(larger)) ++larger;
  const bool is_larger_alike = is_known(larger) && IsMostlyOverhead(larger) &&
                               sizes_[larger].seconds > kLongestCommitSeconds;
  if (was_too_slow && !is_larger_alike)
    return measured - std::min<size_t>(measured, sizes_[measured].seconds > 4 ? 3 : 1);

  std::optional<size_t> best;
  double cheapest = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < sizes_.size(); ++i) {
    if (!is_known(i)) continue;
    if (IsTooSlow(i)) {
      // What is known of larger sizes is from before the sink became slow.
      if (best) break;
      continue;
    }
    cheapest = std::min(cheapest, sizes_[i].seconds_per_record);
    if (sizes_[i].seconds_per_record <= kAboutAsFast * cheapest) best = i;
  }
  return ExploreFrom(best.value_or(measured));
}

// Returns a neighbour that may be better and has not been tried of late, or else `best`.
size_t BatchSizer::ExploreFrom(size_t best) const {
  const double seconds = sizes_[best].seconds;
  const size_t largest = sizes_.size() - 1;
  if (best < largest && !is_known(best + 1)) {
    // On a hot key, four times the records take sixteen times as long.
    if (IsMostlyOverhead(best))
      return std::min(best + (16 * seconds <= kLongestCommitSeconds ? 2 : 1), largest);
    if (2 * seconds <= kLongestCommitSeconds) return best + 1;
  }
  if (best > 0 && !is_known(best - 1) && seconds > kShortCommitSeconds) return best - 1;
  return best;
}

}  // namespace oncesink
