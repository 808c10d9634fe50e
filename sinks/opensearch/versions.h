// The versions that the worker gives documents. One is a time in milliseconds, followed by the low
// bits of the offset. So it rises within a partition, and it still orders the records of a key that
// moves to another partition, or whose topic is made anew. This is a stored format.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/partition.h"

namespace oncesink::opensearch_sink {

inline constexpr int kBitsAfterTime = 21;
// A write or a delete by hand takes the next version, so ours are this far apart.
inline constexpr int64_t kVersionGap = 16;
// The plan has only the low 32 bits of each time, so those of one step may be no further apart.
inline constexpr int64_t kLongestSpanMs = int64_t{1} << 31;

inline int64_t VersionAt(int64_t time_ms, Offset offset) {
  constexpr int64_t kOffsets = (int64_t{1} << kBitsAfterTime) / kVersionGap;
  return time_ms << kBitsAfterTime | std::to_underlying(offset) % kOffsets * kVersionGap;
}

// Returns the earliest time from `time_ms` on at which the record's version is above `last`.
inline int64_t TimeAfter(int64_t last, int64_t time_ms, Offset offset) {
  time_ms = std::max(time_ms, last >> kBitsAfterTime);
  return VersionAt(time_ms, offset) > last ? time_ms : time_ms + 1;
}

// Returns the time that has those low bits, and is no later than `last_time_ms`.
inline int64_t TimeFromLowBits(uint32_t low_bits, int64_t last_time_ms) {
  return last_time_ms - (static_cast<uint32_t>(last_time_ms) - low_bits);
}

}  // namespace oncesink::opensearch_sink
