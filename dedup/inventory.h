#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "idempotency/ledger/chunk.h"

namespace oncesink {

// A chunk with fewer IDs may be merged with its neighbours, into one with fewer than twice as many.
inline constexpr size_t kSmallChunk = 256;

// Chunks expire by whole seconds.
inline int64_t CeilToSecond(int64_t time_ms) { return (time_ms + 999) / 1000 * 1000; }

// The chunks whose IDs a window holds. Its owner may not have been the ledger's, so it tells a
// chunk that has expired or been merged from one that the ledger has lost: the IDs of a commit that
// was rolled back must not drop its records when they come again.
class Inventory {
 public:
  void Add(const ChunkRef& chunk, absl::Span<const Delivery> deliveries);
  // Does what Add does, and notes which of the small chunks it was merged from.
  void AddLoaded(const ChunkRef& chunk, absl::Span<const Delivery> deliveries);
  void Remove(const ChunkRef& chunk) { Remove({chunk.committed_ms, chunk.id}); }

  struct Difference {
    std::vector<ChunkRef> lacking;
    // All chunks up to this whole second are gone from the ledger, and now from here.
    int64_t gone_through_ms = 0;
  };
  Difference Compare(absl::Span<const ChunkRef> stored);
  // Call it once the lacking chunks are loaded. It removes those that they were merged from, and
  // returns in how many comparisons in a row any other has been missed.
  int Settle();

  std::optional<ChunkRef> oldest() const;
  size_t bytes() const { return chunks_.size() * sizeof(Chunks::value_type); }

  // Leaves out the partitions, which the next Compare fills in.
  std::string Pack() const;
  static std::optional<Inventory> Unpack(std::string_view packed);

 private:
  using Key = std::pair<int64_t, ChunkId>;

  struct Item {
    Partition partition;
    // What finds a small chunk inside a merged one: the hashes of its first delivery and of all.
    uint64_t first = 0;
    uint64_t sum = 0;
    uint16_t count = 0;  // Zero if it is not small.
    uint16_t misses = 0;
    bool is_merged = false;
  };
  using Chunks = absl::btree_map<Key, Item>;

  void Insert(const Key& key, Item item);
  void Remove(Key key);

  Chunks chunks_;
  absl::flat_hash_map<uint64_t, Key> small_by_first_;
};

}  // namespace oncesink
