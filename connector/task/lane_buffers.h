#pragma once

#include <optional>
#include <vector>

#include "base/arena.h"
#include "sinks/batch.h"
#include "sinks/sink_type.h"

namespace oncesink {

// Records that wait for a commit.
struct Pending {
  absl::Span<const Arrival> arrivals;
  absl::Span<const Skip> skips;
  absl::Duration since;  // None was read before this time of the steady clock.
};

// The decoded records of one lane. One buffer fills while batches are taken from the other, which
// is sealed. One thread at a time uses it.
class LaneBuffers {
 public:
  struct Buffer {
    Arena arena;
    std::vector<Arrival> arrivals;
    std::vector<Skip> skips;
    size_t released = 0;
    int peeks = 0;
    absl::Duration first_at;

    bool empty() const { return arrivals.empty() && skips.empty(); }
    void Add(const Skip& skip);
    void Clear();
  };

  LaneBuffers(const BatchLimits& limits, bool compacts) : limits_(limits), compacts_(compacts) {}

  Buffer& filling() { return filling_; }
  Buffer& sealed() { return sealed_; }
  void Clear();

  bool empty() const { return sealed_.empty() && filling_.empty(); }
  bool has_sealed() const { return !sealed_.empty(); }
  size_t records_filled() const { return filling_.arrivals.size(); }
  // Returns whether there is no room for another record.
  bool is_full() const {
    return is_filling_taken_ || std::cmp_greater_equal(records_filled(), limits_.max_records) ||
           std::cmp_greater_equal(filling_.arena.bytes_used(), limits_.max_bytes);
  }
  // Returns how much longer the buffer that fills may wait for more records.
  absl::Duration TimeUntilFilled(absl::Duration now) const;
  // Returns the timestamp of the next record to commit, if there is one and it has one.
  std::optional<absl::Time> oldest_timestamp() const;

  // Returns the oldest records.
  Pending Peek(size_t max_records);
  // Drops the first `count` of those, and with `whole` their skips too.
  void Release(size_t count, bool whole);

  // These two are for the batch after that. They take what will be released of the one in flight.
  // Returns whether the sealed buffer has more records than it.
  bool HasSealedAfter(size_t count) const {
    return sealed_.released + count < sealed_.arrivals.size();
  }
  // If it has none, the one in flight must be whole, and the other buffer stops filling.
  Pending PeekAfter(size_t count, size_t max_records);
  // Lets that buffer fill again, once no batch reads it.
  void Unpeek() { is_filling_taken_ = false; }

  // Sorts the buffer that fills for compaction, which keeps the last record.
  void MergeByTime();

 private:
  static Pending Slice(Buffer& buffer, size_t first, size_t max_records);

  BatchLimits limits_;
  bool compacts_;
  Buffer filling_;
  Buffer sealed_;
  bool is_filling_taken_ = false;
};

}  // namespace oncesink
