#pragma once

#include <map>
#include <string>
#include <vector>

#include "connector/config.h"
#include "connector/task/assignment.h"
#include "connector/task/status.h"
#include "dedup/scope.h"
#include "sinks/batch.h"

namespace oncesink {

// The windows of one task's scopes, as a cache of the ledger that is kept between claims. With no
// dedup there are none. Every call may block. One thread at a time uses it.
class Windows {
 public:
  enum class Role {
    kOwner,
    // For these two, the ledger changes while it is being read.
    kSuccessor,  // The task is about to claim the scopes.
    kStandby,
  };

  Windows(const ConnectorConfig& config, Ledger& ledger, WindowSpace& space);

  // Forgets all other scopes, and finds the chunks that these lack.
  absl::Status Adopt(const Assignment& assignment, Role role);
  // Loads some of them.
  absl::Status Load();
  bool is_loading() const { return is_listed_ && !is_whole_; }
  bool is_loaded() const { return is_listed_ && is_whole_; }
  // Returns whether a load of this scope has ever come to its end, so that little can be lacking.
  bool HasLoaded(std::string_view scope) const;
  bool empty() const { return scopes_.empty(); }
  void OnPositionWentBack();

  // After these two, Adopt must come before any other use.

  // Frees the memory and the disk of all other scopes.
  void KeepOnly(const Assignment& assignment);
  // Moves the chosen scopes here, in place of any with the same names.
  void TakeFrom(Windows& other, absl::FunctionRef<bool(std::string_view scope)> is_chosen);

  // The rest is for an owner that is loaded. Slots are places in the assignment's partitions.

  // Makes by_slot() know all that was delivered of these IDs. Their slot 0 is `first_slot`.
  absl::Status Prepare(absl::Span<const Arrival> arrivals, size_t first_slot = 0);
  absl::Span<const Window* const> by_slot() const { return window_by_slot_; }
  void AddCommitted(const Chunk& chunk) { ScopeOf(chunk.ref.partition).AddCommitted(chunk); }
  // Does Scope::Observe and Scope::Tidy for all. Returns whether more is left to do.
  absl::StatusOr<bool> Tidy(const LogEnds& log, absl::Span<const Position> positions,
                            LedgerUpdate& update, absl::FunctionRef<ChunkId()> new_id);
  void OnTidied(const LedgerUpdate& stored);
  // Frees some memory of expired IDs. Returns whether more is left to do.
  bool Sweep();
  // Returns up to when any of the windows has expired what was committed.
  int64_t expired_through_ms() const;

  WindowStatus status() const;

 private:
  struct Cached : Scope {
    using Scope::Scope;

    std::vector<Partition> partitions;
    bool has_loaded = false;
  };

  Scope& ScopeOf(const Partition& partition) const;
  void Unlist();
  absl::Status List();
  absl::Status LoadChunks();
  absl::Status Settle();
  absl::Status MakeRoom();
  absl::Status UnlistOnFailure(const absl::Status& status);

  const ConnectorConfig& config_;
  Ledger& ledger_;
  WindowSpace& space_;
  const Log log_;

  Role role_ = Role::kOwner;
  std::map<std::string, Cached, std::less<>> scopes_;
  std::vector<Partition> partitions_;
  std::vector<Scope*> scope_by_slot_;
  std::map<Partition, Scope*> scope_of_unread_;
  std::vector<const Window*> window_by_slot_;
  std::string last_spilled_;
  bool is_listed_ = true;
  bool is_whole_ = true;           // All that was listed is loaded, and ready for lookups.
  std::vector<ChunkRef> to_load_;  // The next one last.
  size_t chunks_lacked_ = 0;       // When they were listed.
};

}  // namespace oncesink
