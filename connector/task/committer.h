#pragma once

#include <algorithm>
#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "base/clock.h"
#include "connector/config.h"
#include "connector/errors/letter_copier.h"
#include "connector/task/holding.h"
#include "connector/task/intake.h"
#include "connector/task/letter_replayer.h"
#include "connector/task/status.h"
#include "dedup/scope.h"
#include "sinks/sink.h"

namespace oncesink {

// Who a task is.
struct TaskIdentity {
  std::string owner;  // For people, and unique among running tasks.
  std::string seed;   // Never used before. Tokens, chunk IDs and jitter come from it.
};

// Everything that a task does with its sink: claim, load, judge and commit. It holds the lease
// and the windows. Every call blocks. Used by one thread at a time.
class Committer {
 public:
  // What the last successful Commit or Replay stored.
  struct Receipt {
    size_t records = 0;
    bool whole = false;
    Counts counts;
    absl::Status halt;  // Why the connector must stop now.
    std::optional<Batch::Delay> delay;
    bool awaits_schema = false;
  };

  // `window_bytes` is shared by all tasks of the connector. `error_topic` and `schemas` may be
  // null.
  Committer(const ConnectorConfig& config, TaskIdentity identity, Cluster& cluster, Sink& sink,
            ErrorTopic* error_topic, SchemaSource* schemas, const Clock& clock,
            std::atomic<int64_t>& window_bytes);
  ~Committer() { Rest(); }

  // With `renew`, it succeeds only if nobody else has claimed since our last claim.
  absl::Status Claim(const Holding& holding, bool renew);
  // Loads some of the chunks that the claim found. Commit must wait until is_loaded().
  absl::Status Load();
  absl::Status Commit(const Pending& pending, absl::Duration deadline);
  // Commits some of the marked dead letters. While has_replays(), nothing may be committed but
  // these, and before them the stored plan: either could hold a copy of the other's.
  absl::Status Replay(size_t max_records, absl::Duration deadline);
  // Must come before the next Commit whenever owes_copies().
  absl::Status CopyLetters();
  // Expires and merges chunks, once it is sure that the whole lease is still good.
  absl::Status Tend(const LogEnds& log);

  // Between claims. Rest stops counting the windows against the limit, since another task may be
  // loading the same ones, and Forget frees them.
  void Rest();
  void Forget();

  const Lease& lease() const { return lease_; }
  bool is_loaded() const { return to_load_.empty(); }
  bool has_plan() const { return std::ranges::any_of(lease_.positions, HasPlan); }
  bool has_replays() const { return std::ranges::any_of(lease_.positions, &Position::has_replays); }
  WindowStatus window_status() const;
  bool owes_copies() const { return copier_.is_owing(); }
  bool needs_tending() const { return needs_tending_; }
  const Receipt& receipt() const { return receipt_; }

 private:
  absl::Status CheckSinkOnce(const Holding& holding);
  absl::StatusOr<ClaimRequest> MakeRequest(const Holding& holding);
  absl::Status AdoptScopes(const Holding& holding);
  absl::Status CheckScopesAreWhole(const std::optional<LedgerState>& state,
                                   const Holding& holding) const;
  absl::Status Store(const Lease& lease, Batch& batch);
  absl::Status AccountForMemory();
  void ReportRejects(const LedgerUpdate& update);
  size_t SlotOf(const Partition& partition) const;
  std::string Unique();
  ChunkId NewChunkId();

  const ConnectorConfig& config_;
  const TaskIdentity identity_;
  Cluster& cluster_;
  Sink& sink_;
  const Clock& clock_;
  const Log log_;
  std::atomic<int64_t>& window_bytes_;
  int64_t own_bytes_ = 0;
  uint64_t uniques_made_ = 0;
  bool checked_ = false;

  Lease lease_;
  std::map<std::string, Scope> scopes_;  // Kept between claims, as a cache.
  std::vector<Scope*> scope_by_slot_;    // These two are empty with no dedup.
  std::vector<const Window*> window_by_slot_;
  std::vector<ChunkRef> to_load_;  // The next one last.
  size_t chunks_lacked_ = 0;       // At the claim.
  LetterCopier copier_;
  LetterReplayer replayer_;

  Receipt receipt_;
  int64_t rejects_in_a_row_ = 0;

  bool needs_tending_ = false;
  absl::Duration quiet_about_rejects_until_ = -absl::InfiniteDuration();
  int64_t unreported_rejects_ = 0;
};

}  // namespace oncesink
