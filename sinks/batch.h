// A batch is the input of one attempt to commit. It goes through three steps, and each returns a
// value: Judge gives Verdicts, Sink::Encode gives an Encoded, and Sink::Commit gives Committed.
// No step changes the batch.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/clock.h"
#include "base/prefetch.h"
#include "idempotency/ledger/ledger.h"
#include "record/record.h"

namespace oncesink {

// What becomes of a record.
enum class Verdict : uint8_t {
  kWrite,
  kDuplicate,
  kFiltered,
  kRejected,
  kReplaced,  // Compaction prefers a newer record. It counts as filtered, but its ID is remembered.
};

// Returns whether a record with this verdict makes its later copies duplicates.
inline bool SpendsId(Verdict verdict) {
  return verdict == Verdict::kWrite || verdict == Verdict::kReplaced;
}

// A record that has been decoded, filtered, identified and transformed, but not compared with any
// other.
struct Arrival {
  Record record;
  uint32_t slot = 0;  // Its partition's place in the lease.
  Verdict verdict = Verdict::kWrite;
  bool halts = false;  // It is rejected, and stops the connector whatever the policy.
  std::optional<Fingerprint> id;
  std::optional<Fingerprint> subject;  // Of records that share one, only the last is written.
  // Why it is rejected. A write has one if a step has failed, which does not matter to a duplicate.
  std::string_view reason;
};

// A partition has no record for us before `next`: only transaction markers and aborted records.
struct Skip {
  uint32_t slot = 0;
  NextOffset next{};
  int32_t leader_epoch = kNoLeaderEpoch;
};

class ReplayTarget;
class Window;

// All that it points to must last until its commit has returned.
//
// A batch may be judged and encoded while earlier ones are in flight. Its lease then has the
// positions that those are expected to leave. It is brought up to date before each call that
// writes, and so is the deadline.
struct Batch {
  // How many records ahead of a loop the processor's cache is filled.
  static constexpr size_t kPrefetchDistance = 8;

  const Record& record(size_t i) const { return arrivals[i].record; }
  // Returns where the partition of record `i` stands before the batch.
  const Position& position_of(size_t i) const { return lease.positions[arrivals[i].slot]; }

  // A loop over the records calls this to start fetching one that comes soon after `i`.
  void PrefetchAfter(size_t i) const {
    if (i + kPrefetchDistance >= arrivals.size()) return;
    const Record& ahead = record(i + kPrefetchDistance);
    Prefetch(ahead.value.children().data(), ahead.value.children().size() * sizeof(Value));
    if (ahead.value_bytes) Prefetch(ahead.value_bytes->data(), ahead.value_bytes->size());
  }

  // Returns the same batch with another lease.
  Batch Under(const Lease& other) const {
    return {other,    clock,  arrivals,           skips, windows, first_chunk_id,
            deadline, replay, expired_through_ms, turn};
  }

  const Lease& lease;
  const Clock& clock;
  absl::Span<const Arrival> arrivals;
  absl::Span<const Skip> skips;  // They follow the last arrival.
  // They are by slot, and only Judge may read them. With no dedup there are none.
  absl::Span<const Window* const> windows;
  ChunkId first_chunk_id{};  // Each slot's chunk gets this plus the slot.
  // From this time of the steady clock on, the task is stopping and a sink should begin nothing.
  absl::Duration deadline = absl::InfiniteDuration();
  const ReplayTarget* replay = nullptr;  // It is set if the records are dead letters.
  int64_t expired_through_ms = 0;        // The windows have expired what was committed up to then.
  // It is set if the task has several connections. Batches with lower turns commit first.
  std::optional<int32_t> turn;
};

}  // namespace oncesink
