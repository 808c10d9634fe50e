// Compares a sink with the records that its ledger says are committed. It changes nothing.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "connector/audit/findings.h"
#include "connector/config.h"
#include "connector/source/source.h"

namespace oncesink::audit {

struct Verification {
  int64_t checked = 0;        // It counts records.
  int64_t not_read_back = 0;  // So many of them have effects that cannot be read back.
  Findings findings;
  std::vector<Partition> partitions;  // They are by the slots of the examples' places.
  std::vector<std::string> notes;
};

// It is told, a few times a second, what is being done.
using Progress = std::function<void(std::string_view)>;

absl::StatusOr<Verification> Verify(const ConnectorConfig& config, Cluster& cluster,
                                    const Progress& progress);

}  // namespace oncesink::audit
