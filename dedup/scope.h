#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "dedup/disk_window.h"
#include "dedup/inventory.h"
#include "dedup/space.h"
#include "dedup/window.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink {

// Where partitions ended at some moment after `at`, open transactions included.
struct LogEnds {
  absl::Time at;
  std::map<Partition, NextOffset> ends;
};

// What a worker remembers of one scope: a window, and the chunks that it is a cache of. The window
// is in memory, and what does not fit there is on disk. One thread at a time uses it.
class Scope {
 public:
  // One update drops about so many chunks at most, since a store may serve nobody else meanwhile.
  static constexpr size_t kMostToDrop = 1000;

  Scope(std::string name, absl::Duration ttl, WindowSpace& space, Log log)
      : name_(std::move(name)), ttl_(ttl), space_(space), log_(std::move(log)), share_(space) {}

  // It knows the IDs that have been recalled since the last MakeRoom.
  const Window& window() const { return window_; }
  bool is_partly_on_disk() const { return disk_ != nullptr; }
  size_t size() const { return window_.size() + (disk_ != nullptr ? disk_->size() : 0); }
  size_t memory_bytes() const;
  size_t disk_bytes() const { return disk_ != nullptr ? disk_->disk_bytes() : 0; }
  size_t disk_runs() const { return disk_ != nullptr ? disk_->runs() : 0; }

  // Compares the cache with what is stored, and returns the chunks to load.
  absl::StatusOr<std::vector<ChunkRef>> Reconcile(const std::vector<ChunkRef>& stored);
  // If either of these two fails, the scope must be reconciled before any other use. The second
  // follows the last chunk, again and again until it returns true. It blocks only for a moment.
  absl::Status AddLoaded(const Chunk& chunk);
  absl::StatusOr<bool> FinishLoad();
  // Call it once they are loaded. It returns in how many comparisons in a row the ledger has lacked
  // a cached chunk, for no good reason. It may have been rolled back, and then the cache must start
  // over.
  int Settle() { return inventory_.Settle(); }
  void StartOver();
  // IDs expire because positions have passed the copies, which a rollback or a reset undoes.
  void OnPositionWentBack() { caught_up_ms_ = 0; }

  // If either of these two fails, the scope must be reconciled as well. The first returns
  // whether it has begun a spill.
  absl::StatusOr<bool> MakeRoom();
  absl::Status Recall(absl::Span<Fingerprint> ids);

  void AddCommitted(const Chunk& chunk);

  // Expiry follows progress: the scope is caught up to a time once its committed `positions` have
  // reached the ends that the log had then.
  void Observe(const LogEnds& latest, absl::Span<const Position* const> positions);

  // Adds to `update` a bounded number of expired chunks to drop and small ones to merge. Frees
  // some memory. Returns whether more is left to do.
  bool Tidy(LedgerUpdate& update, absl::FunctionRef<ChunkId()> new_id);
  // These are called once that update is stored.
  void OnDropped(const ChunkRef& chunk) { inventory_.Remove(chunk); }
  void OnMerged(const Chunk& chunk) { Add(chunk.ref, Unpack(chunk).value()); }
  // It only frees memory.
  bool Sweep() { return window_.Sweep(); }

 private:
  // One partition's recent small chunks, which will become one.
  struct SmallChunks {
    std::vector<ChunkRef> chunks;
    std::vector<Delivery> deliveries;
    int64_t first_ms = 0;
  };

  struct Goal {
    absl::Time at;
    std::vector<NextOffset> ends;
  };

  absl::Status AdoptDisk();
  void Clear();
  absl::Status MakeDisk();
  Window TakeWindow();
  absl::Status Spill();
  absl::Status MakeRoomInLoad();
  Stash* stash() const { return disk_ != nullptr ? disk_->stash() : nullptr; }
  absl::Status OnDiskFailure(const absl::Status& cause);
  void Add(const ChunkRef& chunk, absl::Span<const Delivery> deliveries);
  static void Merge(SmallChunks& small_chunks, ChunkId id, LedgerUpdate& update);
  void CheckGoal(absl::Span<const Position* const> positions);
  bool IsFull(const SmallChunks& small_chunks, int64_t now_ms) const;

  const std::string name_;
  const absl::Duration ttl_;
  WindowSpace& space_;
  const Log log_;
  WindowSpace::Share share_;
  Window window_;
  std::unique_ptr<DiskWindow> disk_;
  bool has_looked_on_disk_ = false;
  Inventory inventory_;
  // Up to here, we have seen for ourselves that chunks have expired.
  int64_t caught_up_ms_ = 0;
  // The last of a partition's runs is the one that still grows.
  std::map<Partition, std::deque<SmallChunks>> small_chunks_;
  std::optional<Goal> goal_;
};

}  // namespace oncesink
