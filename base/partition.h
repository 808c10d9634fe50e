#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace oncesink {

enum class Offset : int64_t {};      // Where a record sits.
enum class NextOffset : int64_t {};  // Where reading resumes.

constexpr NextOffset After(Offset offset) { return NextOffset{std::to_underlying(offset) + 1}; }
constexpr NextOffset Before(Offset offset) { return NextOffset{std::to_underlying(offset)}; }

// Returns how many offsets lie from `from` up to `to`; 0 if `to` is behind.
constexpr int64_t Distance(NextOffset from, NextOffset to) {
  return to > from ? std::to_underlying(to) - std::to_underlying(from) : 0;
}

inline constexpr Offset kNoOffset{-1};
inline constexpr int32_t kNoLeaderEpoch = -1;

// Names one partition of a Kafka topic.
struct Partition {
  std::string topic;
  int32_t index = 0;

  friend auto operator<=>(const Partition&, const Partition&) = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Partition& partition) {
    return Hash::combine(std::move(hash), partition.topic, partition.index);
  }

  template <typename Out>
  friend void AbslStringify(Out& out, const Partition& partition) {
    out.Append(absl::StrCat(partition.topic, ":", partition.index));
  }
};

}  // namespace oncesink
