#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/clock.h"
#include "connector/config.h"
#include "connector/errors/letter_copier.h"
#include "connector/task/holding.h"
#include "connector/task/intake.h"
#include "connector/task/letter_replayer.h"
#include "connector/task/unread.h"
#include "connector/task/windows.h"
#include "sinks/sink.h"

namespace oncesink {

// Who a task is.
struct TaskIdentity {
  std::string owner;  // For people, and unique among running tasks.
  std::string seed;   // Never used before. Tokens, chunk IDs and jitter come from it.
};

// Everything that a task does with its sink: claim, judge and commit. It holds the lease.
// Every call blocks. Used by one thread at a time.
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

  // `error_topic` and `schemas` may be null.
  Committer(const ConnectorConfig& config, TaskIdentity identity, Cluster& cluster, Sink& sink,
            ErrorTopic* error_topic, SchemaSource* schemas, const Clock& clock, Windows& windows);

  // With `renew`, it succeeds only if nobody else has claimed since our last claim. It fails
  // whenever it finds that unread_topics() has changed.
  absl::Status Claim(const Holding& holding, bool renew);
  // It must wait until the windows are loaded.
  absl::Status Commit(const Pending& pending, absl::Duration deadline);
  // Commits some of the marked dead letters. While has_replays(), nothing may be committed but
  // these, and before them the stored plan: either could hold a copy of the other's.
  absl::Status Replay(size_t max_records, absl::Duration deadline);
  // Must come before the next Commit whenever owes_copies().
  absl::Status CopyLetters();
  // Expires and merges chunks, once it is sure that the whole lease is still good.
  absl::Status Tend(const LogEnds& log, const UnreadLogs& unread);

  // Of the partitions that the task reads.
  const Lease& lease() const { return lease_; }
  // As the last claim found them in the ledger.
  const std::vector<std::string>& unread_topics() const { return unread_topics_; }
  bool has_plan() const { return std::ranges::any_of(lease_.positions, HasPlan); }
  bool has_replays() const { return std::ranges::any_of(lease_.positions, &Position::has_replays); }
  bool owes_copies() const { return copier_.is_owing(); }
  bool needs_tending() const { return needs_tending_; }
  const Receipt& receipt() const { return receipt_; }

 private:
  absl::Status CheckSinkOnce(const Holding& holding);
  absl::StatusOr<std::optional<LedgerState>> ReadScopes(const Holding& holding);
  absl::StatusOr<ClaimRequest> MakeRequest(const Holding& holding,
                                           const std::optional<LedgerState>& state);
  absl::Status Accept(Lease claimed, const Holding& holding);
  bool MayExpire(const UnreadLogs& unread);
  absl::Status CheckScopesAreWhole(const std::optional<LedgerState>& state,
                                   const Holding& holding) const;
  absl::Status Store(const Lease& lease, Batch& batch);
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
  Windows& windows_;
  uint64_t uniques_made_ = 0;
  bool checked_ = false;

  Lease lease_;
  Lease unread_;  // The rest of the same lease.
  std::vector<std::string> unread_topics_;
  absl::Duration quiet_about_expiry_until_ = -absl::InfiniteDuration();
  LetterCopier copier_;
  LetterReplayer replayer_;

  Receipt receipt_;
  int64_t rejects_in_a_row_ = 0;

  bool needs_tending_ = false;
  absl::Duration quiet_about_rejects_until_ = -absl::InfiniteDuration();
  int64_t unreported_rejects_ = 0;
};

}  // namespace oncesink
