#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/partition.h"

namespace oncesink {

// The dead letters of one partition that are marked to be tried again. Marks are ranges, so that
// setting them is one small write however many letters there are.
struct ReplayQueue {
  struct Run {
    std::string topic_id;
    NextOffset from{};  // It moves in the commit that applies the letters before it.
    NextOffset until{};
    int64_t round = 0;

    friend bool operator==(const Run&, const Run&) = default;
  };

  static constexpr int64_t kMendedRounds = int64_t{1} << 32;

  int64_t mended_letters() const { return rounds / kMendedRounds; }

  std::vector<Run> runs;
  std::string plan;  // As Position::plan, for the first run.
  // It grows whenever letters are marked, and by kMendedRounds for each mended letter that has
  // taken effect. A worker that does not know of mending takes that for rounds.
  int64_t rounds = 0;

  // Resets have had the records from this offset on read again, the last of them at this time.
  NextOffset reread_from{};
  int64_t reread_ms = 0;

  friend bool operator==(const ReplayQueue&, const ReplayQueue&) = default;
};

// This is a stored format: see docs/ledger.md. A sink's state shares the field, in a way that a
// worker which does not know of it refuses.
std::string PackReplays(const ReplayQueue& queue, std::string_view sink_state = "");
// Returns nothing if the bytes are damaged.
std::optional<ReplayQueue> UnpackReplays(std::string_view packed,
                                         std::string* sink_state = nullptr);

}  // namespace oncesink
