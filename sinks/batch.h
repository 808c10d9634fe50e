#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/clock.h"
#include "idempotency/ledger/ledger.h"
#include "idempotency/ledger/plan.h"
#include "record/record.h"

namespace oncesink {

enum class Verdict : uint8_t {
  kWrite,
  kDuplicate,
  kFiltered,
  kRejected,
  kReplaced,  // By a newer record, in compaction. It counts as filtered, but spends its ID.
};

// A record that has been decoded, filtered and identified, but not compared with any other.
struct Arrival {
  Record record;
  uint32_t slot = 0;  // Its partition's place in the lease.
  Verdict verdict = Verdict::kWrite;
  bool halts = false;  // It is rejected, and stops the connector whatever the policy.
  std::optional<Fingerprint> id;
  std::optional<Fingerprint> subject;  // Of records that share one, only the last is written.
  std::string_view reason;             // If rejected.
};

// A partition has no record for us before `next`: only transaction markers and aborted records.
struct Skip {
  uint32_t slot = 0;
  NextOffset next{};
  int32_t leader_epoch = kNoLeaderEpoch;
};

struct RejectPolicy {
  bool stop = false;
  int64_t max_consecutive = 1000;
};

// What compaction may do with two records that share a subject. Only the sink knows whether it
// would apply the later one.
enum class Succession {
  kReplaces,
  kFollows,      // The sink may hold it back, or apply only a part. So both are written.
  kHasNoEffect,  // The sink ignores it, and the earlier one is still the newest.
};
using SuccessionRule = std::function<Succession(const Record& earlier, const Record& later)>;

class Batch;
class Window;

// For records that do not come from where their partition stands, as replayed dead letters do. The
// batch's lease then holds one stand-in position, and no reject ends the batch.
class Detour {
 public:
  virtual ~Detour() = default;

  // The position that fences the commit.
  virtual const Position& stored() const = 0;
  // Turns an update of the stand-in into one of that.
  virtual void Redirect(const Batch& batch, LedgerUpdate& update) const = 0;
};

// The records of one attempt to commit, each with its verdict. After any failure it is thrown
// away, so a record is only ever dropped against a delivery that is committed, or in this batch.
//
// A sink applies the records in order. It may shorten the batch; what is left when it commits is
// what was stored. Used by one thread at a time.
class Batch {
 public:
  struct Input {
    absl::Span<const Arrival> arrivals;
    absl::Span<const Skip> skips;             // They follow the last arrival.
    absl::Span<const Window* const> windows;  // By slot; empty with no dedup.
    absl::Duration ttl;
    RejectPolicy policy;
    int64_t rejects_in_a_row = 0;  // At the end of the batch before.
    ChunkId first_chunk_id{};
    absl::Duration deadline = absl::InfiniteDuration();
    const Detour* detour = nullptr;
    const SuccessionRule* succession = nullptr;
  };

  // Why records have been postponed.
  struct Delay {
    absl::Status trouble;   // An outage, if it is more than their turn not having come.
    bool is_final = false;  // The deadline has passed, and no answer is awaited.
  };

  Batch(const Lease& lease, const Clock& clock, const Input& input);

  size_t size() const { return size_; }
  const Arrival& arrival(size_t i) const { return input_.arrivals[i]; }
  const Record& record(size_t i) const { return input_.arrivals[i].record; }
  // Its partition's place in the lease.
  uint32_t slot(size_t i) const { return input_.arrivals[i].slot; }
  // For a loop over the records: starts to fetch one that comes soon after `i`.
  void PrefetchAfter(size_t i) const;
  Verdict verdict(size_t i) const { return items_[i].verdict; }
  bool is_write(size_t i) const { return verdict(i) == Verdict::kWrite; }
  // Of a rejected record.
  std::string_view reason(size_t i) const;
  // A duplicate of a record in this batch, which becomes a write if that is rejected.
  bool is_tentative_duplicate(size_t i) const {
    return verdict(i) == Verdict::kDuplicate && copy_before(i);
  }
  // The record that it has replaced in compaction.
  std::optional<size_t> replaces(size_t i) const { return items_[i].replaces; }
  // The nearest earlier record with the same ID.
  std::optional<size_t> copy_before(size_t i) const { return items_[i].copy_before; }

  // Makes write `i` a dead letter. Its ID is not spent, so a later copy in the batch becomes a
  // write. If the policy says to stop, the batch ends before `i` instead.
  void Reject(size_t i, std::string_view reason);
  // Whether Reject(i) could change anything after `i`. If not, a sink that has already applied
  // later records need not undo them.
  bool RejectAffectsLater(size_t i) const;

  // Counts write `i` as filtered: the sink has, as configured, no use for it.
  void Ignore(size_t i) { Withdraw(i, Verdict::kFiltered); }
  // For a sink that could not foresee ignoring `i`: makes writes again of the records that it has
  // replaced. Returns whether there were any, and the sink must then start over.
  bool RestoreReplaced(size_t i);

  // Leaves the records from `size` on to a later commit.
  void Truncate(size_t size);

  // For a sink that cannot roll back, and so plans. The lease's plan holds for its records.

  // An entry for every record of the input, also past size(). Those past it at the commit are
  // stored, and the sink need only keep the marks of writes.
  absl::Span<PlanEntry> plan();
  size_t input_size() const { return items_.size(); }
  // Like Truncate, but the next batch may have newer records too, and a halt waits for it.
  void Postpone(size_t size, Delay delay);
  const std::optional<Delay>& delay() const { return delay_; }
  // On the steady clock: the task is stopping, and nothing should be begun from then on.
  absl::Duration deadline() const { return input_.deadline; }

  // Where the partitions that the batch may move stand in the lease.
  std::vector<Position> StartingPositions() const;
  // What the ledger must store with the writes. Good until the batch next changes.
  const LedgerUpdate& Update();

  // Why the connector must stop once this batch is committed.
  const absl::Status& halt() const { return halt_; }
  int64_t rejects_in_a_row() const { return RejectsBefore(size_).count; }
  // Whether the commit covers all of the input.
  bool is_whole() const { return whole_; }

 private:
  static constexpr uint32_t kNoCopy = 0;

  struct Item {
    Verdict verdict;
    bool was_planned = false;
    bool follows_write = false;  // An earlier copy in this batch spends its ID.
    std::optional<uint32_t> copy_before;
    std::optional<uint32_t> replaces;
    uint32_t next_copy = kNoCopy;         // The next record with the same ID in the same scope.
    int64_t time_ms = 0;                  // The time that its delivery would have.
    std::optional<int64_t> delivered_ms;  // The time of its ID's last delivery before it.
  };
  struct Run {
    int64_t count = 0;
    size_t first = 0;
  };

  bool spends_id(size_t i) const { return is_write(i) || verdict(i) == Verdict::kReplaced; }
  void Judge();
  void Compact();
  void JudgeAfter(size_t earlier, size_t copy);
  void JudgeAgainstDelivery(size_t i);
  void Withdraw(size_t i, Verdict verdict);
  void ApplyPolicy(size_t i, Run run);
  Run RejectsAround(size_t i) const;
  Run RejectsBefore(size_t end) const;
  DeadLetter Letter(size_t i) const;
  void FollowPlan();
  bool is_in_request(size_t i) const;
  PlanEntry EntryToStore(size_t i, bool try_again) const;
  std::vector<std::string> PackPlans() const;

  const Lease& lease_;
  const Clock& clock_;
  const int64_t now_ms_;
  const Input input_;
  const int64_t ttl_ms_;
  std::vector<Item> items_;
  absl::flat_hash_map<size_t, std::string> reasons_;
  size_t size_;
  bool whole_ = true;
  absl::Status halt_;
  std::vector<PlanEntry> plan_;
  std::optional<Delay> delay_;
  std::optional<LedgerUpdate> update_;
};

}  // namespace oncesink
