#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "base/prefetch.h"
#include "dedup/pages.h"
#include "idempotency/ledger/chunk.h"

namespace oncesink {

// Answers "when was this ID delivered?" from memory. Threads may share one that does not change.
class Window {
 public:
  struct Entry {
    int64_t time_ms = 0;
    uint32_t committed_s = 0;  // Rounded up. Zero marks a free slot.
    Fingerprint fingerprint;
  };

  // Returns the ID's entry, unless it has expired. It is good until the window next changes.
  const Entry* Find(const Fingerprint& fingerprint) const;
  std::optional<int64_t> DeliveredAt(const Fingerprint& fingerprint) const;
  // Starts to fetch what Find will read.
  void Prefetch(const Fingerprint& fingerprint) const {
    const Shard& shard = shards_[ShardIndex(fingerprint)];
    const size_t home = shard.Home(fingerprint);
    // The search for a new ID passes about six slots.
    const size_t slots = std::min<size_t>(shard.slots.size() - home, 8);
    oncesink::Prefetch(shard.slots.data() + home, slots * sizeof(Entry));
  }

  void Add(absl::Span<const Delivery> deliveries, int64_t committed_ms);
  void Add(const Entry& entry);

  // Expires, at once, what was committed up to the last whole second at or before this time.
  void ExpireThrough(int64_t time_ms);
  bool HasExpired(int64_t committed_ms) const { return committed_ms <= expired_through_ms(); }
  int64_t expired_through_ms() const { return int64_t{expired_through_s_} * 1000; }

  // Frees some of the expired entries: a bounded amount of work. Returns whether more is due.
  bool Sweep();

  // Visits the live entries by their fingerprints' rank, up to the first failure.
  absl::Status ForEachInOrder(absl::FunctionRef<absl::Status(const Entry&)> visit) const;

  uint32_t newest_s() const { return newest_s_; }
  // Expired entries count until they are swept.
  size_t size() const { return size_; }
  size_t bytes() const { return slots_ * sizeof(Entry); }

 private:
  // A table with linear probing. Unlike a library's it may have any size, and so is never half
  // empty. There are many, so that no growth or sweep is a long pause or doubles the memory.
  struct Shard {
    size_t Home(const Fingerprint& fingerprint) const {
      return (absl::HashOf(fingerprint) >> 32) * slots.size() >> 32;
    }
    // Returns the ID's slot, or the free one that it would get.
    size_t SlotFor(const Fingerprint& fingerprint) const;

    std::vector<Entry, Pages<Entry>> slots;
    uint32_t size = 0;
    uint32_t oldest_s = std::numeric_limits<uint32_t>::max();
  };

  static uint8_t ShardIndex(const Fingerprint& fingerprint) {
    return static_cast<uint8_t>(fingerprint.bytes.front());
  }
  bool IsLive(const Entry& entry) const { return entry.committed_s > expired_through_s_; }
  bool IsWorthSweeping(const Shard& shard) const;
  void Rebuild(Shard& shard, size_t newcomers, double load);

  std::array<Shard, 256> shards_;
  uint32_t expired_through_s_ = 0;
  uint32_t newest_s_ = 0;
  uint8_t next_to_sweep_ = 0;
  size_t slots_ = 0;
  size_t size_ = 0;
};

}  // namespace oncesink
