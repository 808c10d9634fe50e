#pragma once

#include <string>
#include <vector>

#include "base/external_sorter.h"
#include "connector/audit/copies.h"
#include "connector/audit/findings.h"
#include "connector/audit/row_check.h"

namespace oncesink::audit {

// A record whose fate is known, with what it does.
struct JudgedRecord {
  Place place;
  Fate fate = Fate::kPresumed;
  bool may_be_replaced = false;  // In compaction.
  int64_t timestamp_ms = 0;
  std::string_view effects;
};

// Brings each row of the sink together with the effects on it, and says what is amiss. Its memory
// does not grow with their number.
class Comparison {
 public:
  Comparison(const History& history, const ReadBack& sink) : history_(history), sink_(sink) {}

  // These need the sink's table rules.
  absl::Status AddFound(const Effect& row, std::string_view label);
  void OnScanned(int64_t now_ms) { scanned_ms_ = now_ms; }
  absl::Status Add(const JudgedRecord& record);
  int64_t size() const { return sorter_.size(); }

  // What the ledger says that bears on all rows.
  struct Allowances {
    int64_t written = 0;  // It counts so many records as written, after the scan.
    // So many records took effect otherwise than their bytes say, and may have touched any row.
    int64_t strays = 0;
    int64_t strays_with_rows = 0;  // Of those, so many seem to us to make a row.
  };
  // The history must be settled. `progress` is called for each entry.
  absl::StatusOr<Findings> Finish(const Allowances& allowances, absl::FunctionRef<void()> progress);
  // Returns whether a row was put down to a stray. It may have been the wrong one.
  bool has_excused() const { return has_excused_; }

 private:
  // What an entry holds before its effect.
  struct Mark {
    Fate fate;
    bool may_be_replaced : 1;
    bool may_be_overwritten : 1;  // By a record that Kafka has deleted.
  };

  Fingerprint HashOfCells(const Effect& row);
  Effect::Cell AsChildCell(const Effect& row);
  absl::Status Sort(Effect& effect, uint32_t major, int64_t minor, std::string_view head);
  int64_t MayBeOverwrittenThrough(uint32_t slot);
  Odds OddsOf(const Mark& mark, Place place) const;
  void Take(const ExternalSorter::Key& key, std::string_view bytes);
  void Conclude();

  const History& history_;
  const ReadBack& sink_;
  ExternalSorter sorter_;
  std::vector<std::optional<int64_t>> overwritten_through_ms_;  // By slot.
  int64_t rows_found_ = 0;
  int64_t counted_rows_found_ = 0;
  bool has_deletes_ = false;
  int64_t most_rows_a_record_ = 1;
  int64_t scanned_ms_ = 0;
  Effect effect_;
  Effect child_;
  std::string scratch_;

  // These are of the row at hand.
  KeyedRowCheck keyed_;
  CountedRowCheck counted_;
  bool has_key_ = false;
  bool may_be_overwritten_ = false;
  std::string label_;

  std::array<int64_t, 3> excuses_{};  // They are by alarm.
  bool has_excused_ = false;
  bool has_unseen_ = false;
  bool has_keys_in_several_partitions_ = false;
  Findings findings_;
  // Whether these are alarms is known only at the end.
  Findings unless_keys_move_;
  Findings unless_unseen_copies_;
};

}  // namespace oncesink::audit
