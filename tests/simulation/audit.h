// Compares what was sent with what a sink holds. It shares no logic with the worker.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "idempotency/ledger/position.h"

namespace oncesink::audit {

// A partition and an offset. The partitions of all topics are numbered in one row.
using Place = std::pair<int, int64_t>;

// Times are on one true clock, and timestamps are whatever the producer said.
struct Sent {
  enum class Kind { kGood, kRefusable, kFiltered, kAborted };

  std::string id;
  Kind kind = Kind::kGood;
  absl::Duration timestamp;
  absl::Duration appended_at;
};

struct Effect {
  Place place;
  absl::Duration at;
};

struct Progress {
  int64_t position = 0;
  int64_t log_end = 0;
  Counts counts;
  int scope = 0;  // Shared by the partitions whose IDs are compared, unless each is its own.
  // When its topic last joined the connector. What was in it before counts as arriving then.
  absl::Duration joined_at = -absl::InfiniteDuration();
};

struct Promise {
  std::optional<absl::Duration> ttl;  // Nothing for no dedup.
  bool scope_is_partition = false;
  bool keeps_order = true;
  absl::Duration clocks_differ_by;
};

struct Evidence {
  std::map<Place, Sent> sent;
  std::vector<Effect> effects;  // In the order in which they happened.
  std::set<Place> letters;
  std::map<int, Progress> partitions;
  std::vector<int> stale_commits;  // Their partitions.
  // What resets have had read again, and what was deleted from the sink for that.
  int64_t records_reread = 0;
  int64_t effects_erased = 0;
  bool has_healed = true;  // Long enough ago for all to be done.
};

enum class Fault {
  kLost,
  kDoubled,
  kWronglyDropped,
  kAbortedVisible,
  kReordered,
  kPositionDisagrees,
  kCountsDisagree,
  kStaleCommit,
  kNoProgress
};

struct Finding {
  Fault fault;
  std::string text;
};

std::vector<Finding> Audit(const Promise& promise, const Evidence& evidence);

}  // namespace oncesink::audit
