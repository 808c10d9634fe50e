// The first step of a batch: it is compared with the remembered IDs, and with itself.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sinks/batch.h"
#include "sinks/unfinished.h"

namespace oncesink {

// When rejects stop the connector.
struct RejectPolicy {
  bool stop = false;  // The first one does.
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

class Verdicts;

// What judging needs to know beside the batch.
struct JudgeRules {
  absl::Duration ttl;
  std::optional<RejectPolicy> policy;  // With none, no reject ends the batch.
  int64_t rejects_in_a_row = 0;        // The batch before ended with so many.
  SuccessionRule succession;           // With none, the later record always replaces the earlier.
  ListUnfinished unfinished;
  // What the batches in flight are expected to commit, the oldest first. Their IDs count too.
  absl::Span<const Verdicts* const> in_flight;
};

// What becomes of each record of a batch, and where its commit ends.
//
// It is a value. A later step takes a copy, adds what it has found, and returns that. If the commit
// fails, the copy is dropped. So it is if an earlier batch does not go as it was expected to. A
// record is thus only ever dropped for a delivery that is committed, or that is in the same commit.
class Verdicts {
 public:
  // The commit covers so many of the batch's records. The others keep their verdicts, and are
  // judged again in a later batch.
  size_t size() const { return size_; }
  Verdict operator[](size_t i) const { return items_[i].verdict; }
  bool is_write(size_t i) const { return items_[i].verdict == Verdict::kWrite; }
  // Returns why record `i` is rejected.
  std::string_view reason(size_t i) const;
  // Returns the nearest earlier record with the same ID. If that is rejected, `i` may become a
  // write.
  std::optional<size_t> copy_before(size_t i) const { return IfAny(items_[i].copy_before); }
  // Returns the record that `i` has replaced in compaction.
  std::optional<size_t> replaces(size_t i) const { return IfAny(items_[i].replaces); }
  // Returns the time that the delivery of record `i` has.
  int64_t time_ms(size_t i) const { return items_[i].time_ms; }
  // Returns when the batch was judged, by the wall clock.
  int64_t now_ms() const { return now_ms_; }

  // Makes write `i` a dead letter. Its ID is not spent, so its next copy in the batch becomes a
  // write. If the policy says to stop, the commit ends before `i` instead.
  void Reject(size_t i, std::string_view reason);
  // Counts write `i` as filtered: the sink has, as configured, no use for it.
  void Ignore(size_t i) { Withdraw(i, Verdict::kFiltered); }
  // Leaves the records from `end` on to a later commit, and with them the skips and any halt.
  void EndBefore(size_t end);

  // Returns whether Reject(i) could change anything after `i`. If not, a sink that has already
  // applied later records need not undo them.
  bool RejectAffectsLater(size_t i) const;
  // Returns whether Reject(i) would end the commit.
  bool RejectWouldHalt(size_t i) const;
  // Makes writes again of the records that `i` has replaced, for a sink that could not foresee
  // ignoring it. Returns whether there were any, and the sink must then start over.
  bool RestoreReplaced(size_t i);

  // Returns why the connector must stop once the batch is committed. It stops at record size().
  const absl::Status& halt() const { return halt_; }
  // Returns whether the cause of the halt is errors.max_consecutive, and not one record.
  bool halts_for_a_run() const { return halts_for_a_run_; }
  // Returns whether the commit covers the whole batch, with its skips.
  bool is_whole() const { return is_whole_; }
  // The commit ends with so many rejects.
  int64_t rejects_in_a_row() const { return RejectsBefore(size_).count; }
  // The batch before it ends with so many.
  int64_t earlier_rejects() const { return earlier_rejects_; }

  // Returns whether these verdicts stand, now that a batch in flight is committed. It may have
  // rejected a record whose copy is in this one.
  bool StandAfter(const Verdicts& committed) const;
  // Corrects earlier_rejects(). Returns false if the policy may then end the commit elsewhere.
  bool FollowRejects(int64_t earlier_rejects);

 private:
  friend Verdicts Judge(const Batch& batch, const JudgeRules& rules);

  class LastCopies;

  static constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

  // A batch's items are copied for each step, so they are kept small.
  struct Item {
    Verdict verdict = Verdict::kWrite;
    bool is_unfinished = false;
    std::optional<Verdict> earlier_verdict;  // An unfinished record may have one.
    uint32_t copy_before = kNone;
    uint32_t replaces = kNone;
    uint32_t next_copy = kNone;           // The next record with the same ID in the same scope.
    int64_t time_ms = 0;                  // The time that its delivery would have.
    std::optional<int64_t> delivered_ms;  // The time of its ID's last delivery before it.
  };
  // What was assumed of an ID that is in a batch in flight too.
  struct Premise {
    const LastCopies* batch;
    uint32_t last_copy;  // It is a place in that batch.
    std::optional<int64_t> delivered_ms;
  };
  // Rejects with no write between them.
  struct Run {
    int64_t count = 0;
    size_t first = 0;
  };

  Verdicts(const Batch& batch, const JudgeRules& rules);

  static std::optional<size_t> IfAny(uint32_t i) {
    return i != kNone ? std::optional<size_t>(i) : std::nullopt;
  }
  const Record& record(size_t i) const { return arrivals_[i].record; }
  bool spends_id(size_t i) const { return SpendsId(items_[i].verdict); }
  void KeepEarlierVerdicts(const Lease& lease, const ListUnfinished& list);
  void FindDuplicates(const Batch& batch, absl::Span<const Verdicts* const> in_flight);
  std::optional<int64_t> FindDelivery(const Window& window, const Fingerprint& id,
                                      absl::Span<const Verdicts* const> in_flight);
  std::optional<int64_t> DeliveryUpTo(uint32_t copy) const;
  bool IsUnshapedWrite(size_t i) const;
  void RejectUnshaped();
  void Compact(const SuccessionRule& rule);
  void JudgeAfter(size_t earlier, size_t copy);
  void JudgeAgainstDelivery(size_t i);
  void Withdraw(size_t i, Verdict verdict);
  void ApplyPolicy(size_t i, Run run);
  Run RejectsAround(size_t i) const;
  Run RejectsBefore(size_t end) const;

  absl::Span<const Arrival> arrivals_;
  int64_t now_ms_;
  int64_t ttl_ms_;
  std::optional<RejectPolicy> policy_;
  int64_t earlier_rejects_;
  std::vector<Item> items_;
  std::shared_ptr<const LastCopies> last_copies_;  // All copies of the verdicts share it.
  std::vector<Premise> premises_;
  absl::flat_hash_map<size_t, std::string> reasons_;
  size_t size_;
  bool has_subjects_ = false;
  bool has_reasons_ = false;
  bool is_whole_ = true;
  absl::Status halt_;
  bool halts_for_a_run_ = false;
};

// Finds the duplicates, compacts, and applies the policy to the records that arrived as rejects.
// It only reads the windows, which must hold all that is committed of the batch's IDs.
Verdicts Judge(const Batch& batch, const JudgeRules& rules);

// Moves a partition's time on to a record's. A fast producer clock must not drag it along.
inline void AdvanceTime(int64_t& partition_ms, const Record& record, int64_t now_ms) {
  if (record.timestamp_ms <= now_ms && record.timestamp_ms > partition_ms)
    partition_ms = record.timestamp_ms;
}

}  // namespace oncesink
