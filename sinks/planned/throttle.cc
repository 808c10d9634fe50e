#include "sinks/planned/throttle.h"

#include <algorithm>

#include "base/backoff.h"

namespace oncesink::planned {
namespace {

// Timers are coarser than the gaps of a high rate, so this much lateness is made up for.
constexpr absl::Duration kCatchUp = absl::Milliseconds(10);
// So many different requests do not all fail for reasons of their own.
constexpr int kFailuresOfAHost = 8;
constexpr absl::Duration kLongestPause = absl::Seconds(5);
constexpr double kLeastGrowth = 0.1;

}  // namespace

Throttle::Throttle(int64_t concurrency, std::optional<double> rate_limit)
    : concurrency_(static_cast<double>(concurrency)),
      interval_(rate_limit ? absl::Seconds(1 / *rate_limit) : absl::ZeroDuration()),
      limit_(concurrency_) {}

absl::Duration Throttle::opens_at() const {
  return in_flight_ + 1 > limit_ ? absl::InfiniteDuration() : std::max(next_start_, paused_until_);
}

void Throttle::OnStart(absl::Duration now) {
  ++in_flight_;
  next_start_ = (now - next_start_ < kCatchUp ? next_start_ : now) + interval_;
}

void Throttle::OnSettled() {
  --in_flight_;
  failures_in_a_row_ = pauses_ = 0;
  limit_ = std::min(limit_ + std::max(1 / limit_, kLeastGrowth), concurrency_);
}

void Throttle::OnFailure(const Answer& answer, bool is_retry, absl::Duration started_at,
                         absl::Duration now) {
  --in_flight_;
  // Those that were in flight together tell of one overload, not of many.
  if (answer.kind == Answer::Kind::kOverloaded && started_at >= cut_at_) {
    limit_ = std::max(limit_ / 2, 1.0);
    cut_at_ = now;
  }
  if (is_retry || ++failures_in_a_row_ < kFailuresOfAHost || started_at < paused_until_) return;
  paused_until_ = now + std::max(Backoff(++pauses_, kLongestPause, absl::StrCat(answer.id)),
                                 answer.retry_after);
}

}  // namespace oncesink::planned
