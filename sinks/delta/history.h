#pragma once

#include <optional>
#include <string>

#include "sinks/delta/log.h"

namespace oncesink::delta_sink {

// What the ledger notes of the log. RESTORE and REPLACE take rows back but keep our txn, so only
// the other writers' commitInfo tells of them.
struct History {
  static History Unpack(std::string_view note);
  std::string Pack() const;

  // Takes in the commits after `read_through`, as far as they are still there.
  absl::Status CatchUp(DeltaLog& log);

  int64_t last_rows = -1;  // The version of our last commit that must stay.
  int64_t read_through = -1;
  int64_t rolled_back_by = -1;  // The version that has taken rows of ours away, if any.
  int64_t restored = -1;        // The version that it went back to, if that is known.
};

// Returns the offsets that the ledger had at that version, or nothing if they are not near.
absl::StatusOr<std::string> OffsetsAt(DeltaLog& log, int64_t version, std::string_view key);

}  // namespace oncesink::delta_sink
