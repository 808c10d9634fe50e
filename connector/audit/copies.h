// Works out, after the fact, which copies of one message were written.
#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "connector/audit/history.h"

namespace oncesink::audit {

// What became of a record that no filter has stopped.
enum class Fate : uint8_t {
  kProved,    // A chunk has its delivery.
  kPresumed,  // The rules write it, so it was written if the counts agree.
  kLikely,    // The same, but a record that we cannot see or place may have come first.
  kRival,     // It or the presumed copy in another partition was written, to the same effect.
  kDuplicate,
  kSureDuplicate,  // If it had been written, a chunk would show that.
  kAmbiguous,
  kRefused,   // The rules reject it, and it has no letter.
  kLettered,  // It is a dead letter.
  kAhead,     // It lies past the position, and may have taken effect all the same.
};

// A record with the ID, or a chunk's entry for it.
struct Copy {
  uint32_t slot = 0;
  Offset offset{};
  int64_t timestamp_ms = 0;
  int64_t time_ms = 0;  // The time that its delivery has, or would have.
  uint64_t effect = 0;  // It is equal for copies that do the same.
  bool is_entry = false;
  // Before judging, it is kRefused, kLettered, or else kPresumed.
  Fate fate = Fate::kPresumed;
};

// Gives each record its fate, and counts it in its partition's history. The copies share a scope
// and are in the order of their places, with an entry before its record. `is_all` says that the
// message has no others.
void JudgeCopies(absl::Span<Copy> copies, bool is_all, History& history);

// Does the same for a record that has no ID.
void CountWithoutId(Fate fate, PartitionHistory& partition);

}  // namespace oncesink::audit
