// Finding dead letters, and grouping them by what went wrong.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "idempotency/ledger/ledger.h"

namespace oncesink {

// A record, as TOPIC:PARTITION:OFFSET names it.
struct RecordPlace {
  static absl::StatusOr<RecordPlace> Parse(std::string_view text);

  Partition partition;
  Offset offset{};

  friend auto operator<=>(const RecordPlace&, const RecordPlace&) = default;
};

// Chooses the letters that meet all its conditions. An empty one holds for every letter.
struct LetterQuery {
  bool Matches(const DeadLetter& letter) const;

  std::vector<RecordPlace> places;
  std::string search;  // The key, the value or the reason holds it.
  std::string kind;    // As KindOfReason gives it.
  int64_t rejected_before_ms = std::numeric_limits<int64_t>::max();
  // A search would otherwise let a caller guess, bit by bit, what it may not see.
  enum class Reach { kEverything, kNoSecrets, kOnlyReasons } reach = Reach::kEverything;
};

// Returns the reason without the values that it quotes, so that like reasons are equal.
std::string KindOfReason(std::string_view reason);

struct LetterSummary {
  struct Kind {
    std::string kind;
    int64_t count = 0;
    std::string example;  // The place of its first letter.
  };

  int64_t total = 0;
  std::vector<Kind> kinds;  // The most frequent first. Past 1,000, rare ones may be left out.
  bool is_complete = true;  // Otherwise the deadline has come first.
};

absl::StatusOr<LetterSummary> Summarize(LedgerView& ledger, const LetterQuery& query,
                                        absl::Time deadline = absl::InfiniteFuture());

}  // namespace oncesink
