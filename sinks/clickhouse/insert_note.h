#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sinks/clickhouse/catalog.h"

namespace oncesink::clickhouse_sink {

// What the ledger keeps of one insert, in each position that has rows in it. This is a stored
// format: see docs/ledger.md.
struct InsertNote {
  // How one table stood before the insert was first sent.
  struct Mark {
    std::string identity_hash;
    int64_t part_counter = 0;
    int64_t window = 0;
  };

  // Each of its records has the number as its digest in the plan.
  std::string token() const { return absl::StrCat("oncesink-", step, "-", number); }

  std::string step;  // It is random, so no reset and no new ledger gives a token again.
  uint32_t number = 0;
  uint32_t partitions = 0;  // So many positions have this note.
  int64_t planned_at_s = 0;
  std::string name_hash;
  std::string content_hash;  // It covers the rows, and the definitions of the table and its views.
  std::vector<Mark> marks;   // There is one for each table that the insert reaches.
};

std::string PackNotes(absl::Span<const InsertNote> notes);
absl::StatusOr<std::vector<InsertNote>> UnpackNotes(std::string_view packed);

std::vector<InsertNote::Mark> MarksOf(const Reach& reach);

// What the tables' counters say about an insert that may have been sent.
enum class Memory {
  kNothingLanded,
  kRemembered,  // Wherever it has landed, its token is still known.
  kMaybeForgotten,
};
Memory MemoryOf(const InsertNote& note, const Reach& now, absl::Time time);

}  // namespace oncesink::clickhouse_sink
