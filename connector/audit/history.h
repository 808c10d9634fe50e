// A ledger keeps the IDs of recent deliveries, but of older ones only counts. If the counts are
// just those that the topic's records would give, then every record went as the rules say. If they
// are not, something has happened that left no other trace: a later start, a reset or a purge.
#pragma once

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "connector/audit/topic_scan.h"
#include "connector/source/source.h"

namespace oncesink::audit {

inline constexpr int64_t kNeverMs = std::numeric_limits<int64_t>::min();

// What the ledger says of one partition, beside what the topic shows up to its position.
struct PartitionHistory {
  bool HasLetter(Offset offset) const { return std::ranges::binary_search(letters, offset); }
  bool was_read_again() const { return position.replays.reread_ms != 0; }
  bool WasReadAgain(Offset offset) const {
    return was_read_again() && Before(offset) >= position.replays.reread_from;
  }
  // Returns whether the record may have taken effect after later ones.
  bool MayBeOutOfOrder(Offset offset) const {
    return position.replays.rounds > 0 || WasReadAgain(offset);
  }

  // These are for after the scan.

  // Returns how many records at most were read that the scan has not found.
  int64_t unseen() const;
  // Returns whether the counts show that every record was read, and only once.
  bool is_read_once() const;
  // Returns whether the counts include records of another log, as after a topic was recreated.
  bool has_other_past() const;
  // Returns about the newest timestamp among the records before the scan's first.
  int64_t unseen_through_ms() const;

  Position position;
  uint32_t scope = 0;
  bool is_readable = false;  // The connector reads it, and it is still the log of the position.
  NextOffset first{};        // The scan begins here.
  std::vector<Offset> letters;
  int64_t all_letters = 0;  // It includes those of an earlier topic of this name.

  int64_t records = 0;
  int64_t filtered = 0;
  int64_t refused = 0;  // They would be rejected, and have no letter.
  int64_t written = 0;  // A chunk or the rules say that they were.
  int64_t proved = 0;   // Of those, a chunk says so.
  int64_t first_timestamp_ms = kNeverMs;
};

// What the counts of one scope allow us to conclude.
struct ScopeHistory {
  // Unseen records may have IDs that were delivered as late as this.
  int64_t unseen_through_ms = kNeverMs;
  // Every record that the rules would write was written.
  bool is_accounted = false;
  // No other record was, and none twice.
  bool is_exact = false;
};

class History {
 public:
  // It has a slot for each partition of the topics and of the ledger.
  static absl::StatusOr<History> Of(const ConnectorConfig& config, const LedgerState& state,
                                    Cluster& cluster);

  std::vector<PartitionHistory>& partitions() { return partitions_; }
  const std::vector<PartitionHistory>& partitions() const { return partitions_; }
  const PartitionHistory& operator[](uint32_t slot) const { return partitions_[slot]; }
  const ScopeHistory& scope_of(uint32_t slot) const { return scopes_[partitions_[slot].scope]; }
  std::optional<uint32_t> SlotOf(const Partition& partition) const;
  std::vector<Partition> names() const;
  int64_t ttl_ms() const { return ttl_ms_; }

  // Letters must come in order.
  void AddLetter(const DeadLetter& letter);
  // Returns what lies before each position. They are by slot.
  std::vector<Range> committed_ranges() const;

  // Call the first once those are scanned, and the second once all copies are judged too.
  void OnScanned();
  void Settle();

  // Returns how many letters have taken effect with another value than their record's.
  int64_t mended_letters() const;
  // Returns at least how many records were written, though today's config would not write them.
  int64_t written_against_rules() const;
  // Returns by how many records the counts and the topic disagree in the partition, and says why.
  int64_t Explain(const PartitionHistory& partition, std::vector<std::string>& notes) const;

 private:
  std::vector<PartitionHistory> partitions_;
  std::vector<ScopeHistory> scopes_;
  int64_t ttl_ms_ = 0;
  bool compacts_ = false;
};

}  // namespace oncesink::audit
