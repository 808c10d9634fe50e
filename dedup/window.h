#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "idempotency/ledger/chunk.h"

namespace oncesink {

// Answers "when was this ID delivered?" for one scope. Used by one thread at a time.
class Window {
 public:
  // The time of the ID's newest delivery that has not expired.
  std::optional<int64_t> DeliveredAt(const Fingerprint& fingerprint) const;
  // Starts to fetch what DeliveredAt will read.
  void Prefetch(const Fingerprint& fingerprint) const {
    ShardOf(fingerprint).entries.prefetch(fingerprint);
  }

  void Add(absl::Span<const Delivery> deliveries, int64_t committed_ms);

  // Expires, at once, what was committed up to the last whole second at or before this time.
  void ExpireThrough(int64_t time_ms);
  bool HasExpired(int64_t committed_ms) const { return committed_ms <= expired_through_ms(); }
  int64_t expired_through_ms() const { return int64_t{expired_through_s_} * 1000; }

  // Frees some of the expired entries: a bounded amount of work. Returns whether more are left.
  bool Sweep();

  // Expired entries count until they are swept.
  size_t size() const { return size_; }
  size_t bytes() const { return slots_ * (sizeof(Entries::value_type) + 1); }

 private:
  // 12 bytes, beside a key of 12.
  struct [[gnu::packed]] Entry {
    int64_t time_ms;
    uint32_t committed_s;
  };
  using Entries = absl::flat_hash_map<Fingerprint, Entry>;

  // Many small tables, so that no growth or sweep is a long pause or doubles the memory.
  struct Shard {
    Entries entries;
    uint32_t oldest_s = std::numeric_limits<uint32_t>::max();
  };

  static uint8_t ShardIndex(const Fingerprint& fingerprint) {
    return static_cast<uint8_t>(fingerprint.bytes.back());
  }
  const Shard& ShardOf(const Fingerprint& fingerprint) const {
    return shards_[ShardIndex(fingerprint)];
  }
  bool HasExpiredEntries(const Shard& shard) const { return shard.oldest_s <= expired_through_s_; }
  void Sweep(Shard& shard);

  std::array<Shard, 256> shards_;
  uint32_t expired_through_s_ = 0;
  uint8_t next_to_sweep_ = 0;
  size_t slots_ = 0;
  size_t size_ = 0;
};

}  // namespace oncesink
