#pragma once

#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "dedup/window.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink {

// Where partitions ended at some moment after `at`, open transactions included.
struct LogEnds {
  absl::Time at;
  std::map<Partition, NextOffset> ends;
};

// What the owner of one scope remembers: a window, and the chunks that it is a cache of.
// Used by one thread at a time.
class Scope {
 public:
  explicit Scope(absl::Duration ttl) : ttl_(ttl) {}

  const Window& window() const { return window_; }
  size_t bytes() const;

  // Compares the cache with what a claim found stored, and returns the chunks to load. If the
  // ledger lacks one that is cached, it may have been rolled back, and the cache starts over.
  std::vector<ChunkRef> Reconcile(std::vector<ChunkRef> stored);
  absl::Status AddLoaded(const Chunk& chunk);
  void AddCommitted(const Chunk& chunk);

  // Expiry follows progress: the scope is caught up to a time once its committed `positions` have
  // reached the ends that the log had then.
  void Observe(const LogEnds& latest, absl::Span<const Position* const> positions);

  // Adds to `update` a bounded number of expired chunks to drop and small ones to merge, and counts
  // them as done. Frees some memory. Returns whether more is left to do.
  bool Tidy(LedgerUpdate& update, absl::FunctionRef<ChunkId()> new_id);

 private:
  using Key = std::pair<int64_t, ChunkId>;

  // One partition's recent small chunks, which will become one.
  struct Crumbs {
    std::vector<ChunkRef> chunks;
    std::vector<Delivery> deliveries;
    int64_t first_ms = 0;
  };

  struct Goal {
    absl::Time at;
    std::vector<NextOffset> ends;
  };

  void Remember(const ChunkRef& chunk) {
    chunks_[{chunk.committed_ms, chunk.id}] = chunk.partition;
  }
  void Merge(Crumbs& crumbs, ChunkId id, LedgerUpdate& update);
  void CheckGoal(absl::Span<const Position* const> positions);
  bool IsFull(const Crumbs& crumbs, int64_t now_ms) const;

  absl::Duration ttl_;
  Window window_;
  absl::btree_map<Key, Partition> chunks_;
  // The last of a partition's runs is the one that still grows.
  std::map<Partition, std::deque<Crumbs>> crumbs_;
  std::optional<Goal> goal_;
};

}  // namespace oncesink
