#pragma once

#include <algorithm>

#include "absl/time/time.h"

namespace oncesink {

// Says how many of a task's lanes may have a transaction open. Batches that want the same rows only
// undo each other's work, so after a conflict fewer do. More are tried after a pause, which grows
// while conflicts go on. Times are those of the steady clock.
class OverlapLimit {
 public:
  explicit OverlapLimit(size_t lanes) : lanes_(lanes), limit_(lanes) {}

  size_t value() const { return limit_; }

  // So many transactions were open.
  void OnConflict(size_t open, absl::Duration now) {
    limit_ = std::max<size_t>(std::min(limit_, open) / 2, 1);
    changes_at_ = now + pause_;
    pause_ = std::min(pause_ * 2, kLongestPause);
  }

  void OnCommit(absl::Duration now) {
    if (now < changes_at_) return;
    if (limit_ == lanes_) pause_ = std::max(pause_ / 2, kShortestPause);
    limit_ = std::min(limit_ * 2, lanes_);
    changes_at_ = now + pause_ / 2;
  }

 private:
  static constexpr absl::Duration kShortestPause = absl::Seconds(1);
  static constexpr absl::Duration kLongestPause = absl::Seconds(32);

  const size_t lanes_;
  size_t limit_;
  absl::Duration pause_ = kShortestPause;
  absl::Duration changes_at_ = -absl::InfiniteDuration();
};

}  // namespace oncesink
