#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"
#include "idempotency/ledger/position.h"

namespace oncesink::opensearch_sink {

// What the ledger keeps for one partition. This is a stored format: see docs/ledger.md.
struct PartitionNote {
  static absl::StatusOr<PartitionNote> Unpack(std::string_view packed);
  std::string Pack() const;

  // A topic that is made anew has the same offsets again, so its documents need other IDs.
  std::string first_topic_id;
  int64_t last_version = 0;
  // These two are of the last step.
  int64_t last_time_ms = 0;
  std::string config_hash;
};

// Returns what follows the place in the IDs of a partition's documents. It is mostly empty.
absl::StatusOr<std::string> IdSuffixOf(const Position& position);

inline constexpr std::string_view kStoreName = "opensearch";

}  // namespace oncesink::opensearch_sink
