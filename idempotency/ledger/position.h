#pragma once

#include <cstdint>
#include <string>

#include "base/partition.h"
#include "idempotency/ledger/replay_queue.h"

namespace oncesink {

// How many records have had each outcome.
struct Counts {
  int64_t written = 0;
  int64_t duplicates = 0;
  int64_t filtered = 0;
  int64_t rejected = 0;

  int64_t read() const { return written + duplicates + filtered + rejected; }

  Counts& operator+=(const Counts& more) {
    written += more.written;
    duplicates += more.duplicates;
    filtered += more.filtered;
    rejected += more.rejected;
    return *this;
  }
  friend Counts operator-(const Counts& a, const Counts& b) {
    return {a.written - b.written, a.duplicates - b.duplicates, a.filtered - b.filtered,
            a.rejected - b.rejected};
  }
  friend bool operator==(const Counts&, const Counts&) = default;
};

// How far one partition has been delivered.
struct Position {
  Partition partition;
  std::string topic_id;  // Empty where the broker has none.
  NextOffset next{};
  int32_t leader_epoch = kNoLeaderEpoch;  // Of the offset before `next`.
  int64_t time_ms = 0;     // The highest timestamp so far that was not in the future.
  int64_t generation = 0;  // How often a reset has asked for redelivery.
  Counts counts;
  Offset uncopied_from = kNoOffset;  // The first dead letter that errors.topic may lack.
  // What a sink that cannot roll back may have sent from `next` on. The bytes are the sink's own,
  // but begin with a varint of where those records end.
  std::string plan;
  ReplayQueue replays;
  // What a sink keeps for itself. It outlasts plans and resets, and begins with its own version.
  std::string sink_state;

  bool has_uncopied() const { return uncopied_from != kNoOffset; }
  bool has_replays() const { return !replays.runs.empty(); }
  bool has_unfinished_replays() const { return !replays.plan.empty(); }

  // The topic of a retired partition holds nothing up. The mark is the complement of time_ms, so
  // that a worker that does not know it still reads the row, and no more than a time is lost on it.
  bool is_retired() const { return time_ms < 0; }
  void set_retired(bool retired) {
    if (retired != is_retired()) time_ms = ~time_ms;
  }

  friend bool operator==(const Position&, const Position&) = default;
};

// Returns where the records end that a sink has begun and not finished, or `next` if there are
// none.
NextOffset UnfinishedEnd(const Position& position);
inline bool HasUnfinished(const Position& position) {
  return UnfinishedEnd(position) > position.next;
}

// The first run of a partition's marked letters is replayed as if it were a partition of its own.
// This returns the position of that stand-in.
Position StandInFor(const Position& stored);
// Returns the stored position as it is once its stand-in has got to `reached`.
Position AfterReplay(Position stored, const Position& reached);

}  // namespace oncesink
