#pragma once

#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"

namespace oncesink {

// Chooses how many records a batch may have, from how long the last commits took.
//
// Larger batches spread the cost of a commit. But a slow table would keep a large one for minutes,
// and each update of a row costs more than the one before it in the same transaction. So this tries
// the largest size, its half, its quarter and so on. It keeps the largest that ends within a second
// and is about as fast as any. One thread at a time uses it.
class BatchSizer {
 public:
  enum class Mode {
    kByTime,
    kOnlyAfterFailures,  // The size is the largest, except for a while after a failed commit.
  };

  BatchSizer(size_t largest, Mode mode);

  size_t limit() const { return sizes_[at_].records; }

  void OnCommit(size_t records, absl::Duration took);
  // The batch itself may be what times out or deadlocks, so the next is half as large.
  void OnFailure(const absl::Status& cause, size_t records);

 private:
  // It stands for the batches that have clearly more records than the next smaller size.
  struct Size {
    size_t records = 0;
    double seconds_per_record = 0;
    double seconds = 0;
    int64_t known_until = 0;  // It is a count of commits.
  };

  size_t IndexFor(size_t records) const;
  bool is_known(size_t i) const { return i < sizes_.size() && sizes_[i].known_until > commits_; }
  bool IsMostlyOverhead(size_t i) const;
  bool IsTooSlow(size_t i) const;
  size_t Choose(size_t measured) const;
  size_t ExploreFrom(size_t best) const;

  const Mode mode_;
  std::vector<Size> sizes_;  // They are from 1 up.
  size_t at_ = 0;
  int64_t commits_ = 0;
  int64_t held_until_ = 0;
};

}  // namespace oncesink
