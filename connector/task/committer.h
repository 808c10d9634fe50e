#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/clock.h"
#include "connector/config.h"
#include "connector/errors/letter_copier.h"
#include "connector/identity.h"
#include "connector/task/assignment.h"
#include "connector/task/intake.h"
#include "connector/task/lane.h"
#include "connector/task/letter_expiry.h"
#include "connector/task/letter_replayer.h"
#include "connector/task/unread.h"
#include "connector/task/windows.h"
#include "sinks/sink.h"

namespace oncesink {

// What a commit has stored, as far as the task loop needs to know.
struct Receipt {
  bool has_moved() const { return records > 0 || is_whole; }

  size_t records = 0;
  bool is_whole = false;
  Counts counts;
  absl::Status halt;  // Why the connector must stop now.
  std::optional<Delay> delay;
  bool awaits_schema = false;
  bool wants_flush = false;
  absl::Duration read_since;  // No record of it was read earlier.
};

// Holds a task's lease, and does all that the task does with its sink beside the pipeline's
// batches. One thread at a time uses it.
class Committer {
 public:
  // `error_topic` and `schemas` may be null.
  Committer(const ConnectorConfig& config, TaskIdentity identity, Cluster& cluster,
            absl::Span<const Lane> lanes, ErrorTopic* error_topic, SchemaSource* schemas,
            const Clock& clock, Windows& windows);

  // The calls up to Flush block, and no batch may be in flight meanwhile.

  // Has the windows find the IDs that they lack, and fences nobody. Returns false, and does
  // nothing, if the ledger has none that could serve.
  absl::StatusOr<bool> ListAhead(const Assignment& assignment);
  // Returns the names of the scopes whose last claim was not this task's.
  absl::StatusOr<std::vector<std::string>> FindTaken(const Assignment& assignment);
  // With `renew`, it succeeds only if nobody else has claimed since our last claim. It fails
  // whenever it finds that unread_topics() has changed.
  absl::Status Claim(const Assignment& assignment, bool renew);
  // Commits some of the marked dead letters. While has_replays(), nothing may be committed but
  // these, and before them what is unfinished: either could hold a copy of the other's.
  absl::StatusOr<Receipt> Replay(size_t max_records, absl::Duration deadline);
  // Explains a failure to read. The log's bounds tell of a gap better than the reader can.
  absl::Status Diagnose(const Assignment& assignment, absl::Status failure);
  // It must come before the next batch is begun whenever owes_copies().
  absl::Status CopyLetters();
  // Expires chunks and dead letters and merges chunks, once it is sure that the whole lease is
  // still good.
  absl::Status Maintain(const LogEnds& log, const UnreadLogs& unread);
  // Stores what has_staged().
  absl::Status Flush();

  // These are the pipeline's. The windows must be loaded.

  Batch MakeBatch(const Lease& lease, const Pending& pending);
  JudgeRules rules() const;
  int64_t rejects_in_a_row() const { return rejects_in_a_row_; }
  // The lease and the windows are a cache of the ledger, so they change only after a commit. The
  // next commit needs only the first of these two, and may start in between.
  Receipt MoveLease(const Committed& committed);
  void RememberIds(const LedgerUpdate& update);

  // It covers the partitions that the task reads, and includes what is staged.
  const Lease& lease() const { return lease_; }
  // Returns the lease's positions without what is staged.
  const std::vector<Position>& stored_positions() const {
    return stored_ ? *stored_ : lease_.positions;
  }
  bool has_staged() const { return stored_.has_value(); }
  // They are as the last claim found them in the ledger.
  const std::vector<std::string>& unread_topics() const { return unread_topics_; }
  bool has_unfinished() const { return std::ranges::any_of(lease_.positions, HasUnfinished); }
  bool has_replays() const { return std::ranges::any_of(lease_.positions, &Position::has_replays); }
  // Returns how many of the first lanes have a connection. A claim or maintenance may change that.
  size_t lanes_in_use() const { return lanes_in_use_; }
  // Returns how many letters errors.retention has purged since the task began.
  int64_t expired_letters() const { return expired_letters_; }
  bool owes_copies() const { return copier_.is_owing() && !has_staged(); }
  bool needs_maintenance() const { return needs_maintenance_; }
  // Returns whether the last maintenance has dropped as many chunks as one may.
  bool is_behind_with_chunks() const { return is_behind_with_chunks_; }

 private:
  template <typename Result>
  Result UnlessReplaced(Result result) {
    return sink_.ledger().UnlessReplaced(lease_, std::move(result));
  }
  absl::Status CheckSinkOnce(const Assignment& assignment);
  void UseLanes(size_t count);
  absl::Status ConnectLanes();
  absl::StatusOr<std::optional<LedgerState>> ReadScopes(const Assignment& assignment);
  absl::StatusOr<ClaimRequest> MakeRequest(const Assignment& assignment,
                                           const std::optional<LedgerState>& state);
  absl::Status Accept(Lease claimed, const Assignment& assignment);
  bool MayExpire(const UnreadLogs& unread);
  absl::Status CheckScopesAreWhole(const std::optional<LedgerState>& state,
                                   const Assignment& assignment) const;
  void NoteStaged();
  void CountExpired();
  Receipt Advance(const Committed& committed);
  void ReportRejects(const LedgerUpdate& update);
  size_t SlotOf(const Partition& partition) const;
  std::string Unique();
  ChunkId NewChunkId();

  const ConnectorConfig& config_;
  const TaskIdentity identity_;
  Cluster& cluster_;
  const absl::Span<const Lane> lanes_;
  Sink& sink_;  // It is the first lane's.
  const Clock& clock_;
  const Log log_;
  Windows& windows_;
  uint64_t uniques_made_ = 0;
  bool checked_ = false;
  size_t lanes_in_use_ = 1;
  absl::Duration connect_lanes_at_;  // The others are tried again then.

  Lease lease_;
  Lease unread_;                                 // The rest of the same lease.
  std::optional<std::vector<Position>> stored_;  // It is set while something is staged.
  std::vector<std::string> unread_topics_;
  absl::Duration quiet_about_expiry_until_ = -absl::InfiniteDuration();
  LetterCopier copier_;
  LetterReplayer replayer_;
  LetterExpiry expiry_;
  int64_t expired_letters_ = 0;
  int64_t uncounted_expired_ = 0;  // Their purge is only staged.

  int64_t rejects_in_a_row_ = 0;

  size_t maintenances_ = 0;
  bool needs_maintenance_ = false;
  bool is_behind_with_chunks_ = false;
  absl::Duration quiet_about_rejects_until_ = -absl::InfiniteDuration();
  int64_t unreported_rejects_ = 0;
};

}  // namespace oncesink
