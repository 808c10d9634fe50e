// Finds every copy of one message, and what became of each. It changes nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connector/config.h"
#include "connector/source/source.h"

namespace oncesink::audit {

struct TraceRequest {
  std::vector<std::string> id;  // Its parts, as a person has typed them.
  // The topics are read from here on. With nothing, they are not read.
  std::optional<LogPlace> since = LogPlace();
  absl::Duration reading_time = absl::InfiniteDuration();
  std::function<void(std::string_view)> progress = [](std::string_view /*stage*/) {};
};

// Takes a duration before now, a time, or "earliest". A duration of 0 gives nothing.
absl::StatusOr<std::optional<LogPlace>> ParseSince(std::string_view text);

struct TracedCopy {
  Partition partition;
  Offset offset{};
  int64_t timestamp_ms = 0;
  std::string_view outcome;
  bool is_tombstone = false;
  bool is_in_topic = false;  // Otherwise only the ledger has shown it.
  std::string reason;        // Why it is rejected, or why its outcome is not known.
  // A duplicate has the first if its winner is known, and the second if both were read.
  std::optional<std::pair<Partition, Offset>> winner;
  std::optional<bool> differs;
};

struct Trace {
  std::vector<TracedCopy> copies;  // The oldest first.
  std::string gap;                 // Why there may be more in the range that was asked for.
};

absl::StatusOr<Trace> TraceMessage(const ConnectorConfig& config, const TraceRequest& request,
                                   LedgerView& ledger, Cluster& cluster);

}  // namespace oncesink::audit
