#pragma once

#include "absl/functional/function_ref.h"
#include "connector/config.h"
#include "sinks/batch.h"

namespace oncesink::audit {

// A stretch of one partition.
struct Range {
  Partition partition;
  NextOffset from{};
  NextOffset until{};
};

// `share` says how much of the ranges has been read, from 0 to 1.
using VisitArrivals =
    absl::FunctionRef<absl::Status(absl::Span<const Arrival> arrivals, double share)>;

// Takes the ranges' committed records through a worker's stages, up to where they would be judged.
// An arrival's slot is its range's place. It returns false if the deadline has come first.
absl::StatusOr<bool> ScanTopics(const ConnectorConfig& config, absl::Span<const Range> ranges,
                                VisitArrivals visit, absl::Time deadline = absl::InfiniteFuture());

}  // namespace oncesink::audit
