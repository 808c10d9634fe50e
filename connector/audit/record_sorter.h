#pragma once

#include <string>
#include <vector>

#include "base/external_sorter.h"
#include "connector/audit/comparison.h"

namespace oncesink::audit {

// Holds the records until all are read. It then brings the copies of each message together to
// judge them, and after that the records that compaction compares. Its memory does not grow with
// their number.
class RecordSorter {
 public:
  explicit RecordSorter(History& history) : history_(history) {}

  // All of a ledger's deliveries must come before the first record.
  absl::Status AddDelivery(uint32_t slot, const Delivery& delivery);
  // `fate` is as Copy::fate before judging, or kAhead. `time_ms` is as in Copy.
  absl::Status AddRecord(const Arrival& arrival, Fate fate, int64_t time_ms,
                         std::string_view effects);
  int64_t size() const { return by_id_.size(); }

  // `progress` is called for each record and delivery.
  absl::Status JudgeInto(Comparison& comparison, absl::FunctionRef<void()> progress);

 private:
  // An entry has this, then the subject if there is one, and then the effects.
  struct Head {
    int64_t timestamp_ms = 0;
    int64_t time_ms = 0;
    Fate fate = Fate::kPresumed;
    bool is_entry = false;
    bool has_id = false;
    bool has_subject = false;
  };
  struct Entry {
    Entry(const ExternalSorter::Key& key, std::string_view bytes);

    Place place;
    Head head;
    std::string_view subject;
    std::string_view effects;
  };

  ExternalSorter::Key KeyOf(const Fingerprint& id, uint32_t slot, Offset offset) const;
  absl::Status Sort(ExternalSorter& sorter, const ExternalSorter::Key& key, const Head& head,
                    std::string_view subject, std::string_view effects);
  absl::Status JudgeHeld(bool is_all, bool has_more, Comparison& comparison);
  absl::Status PassOn(const Entry& entry, Comparison& comparison);
  absl::Status Compact(Comparison& comparison);

  History& history_;
  ExternalSorter by_id_;
  ExternalSorter by_subject_{16 << 20};
  std::string scratch_;

  // These are of the message at hand. Each copy's entry lies in `held_bytes_`, up to its end.
  std::vector<Copy> copies_;
  std::vector<size_t> ends_;
  std::string held_bytes_;
};

}  // namespace oncesink::audit
