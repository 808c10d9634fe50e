#pragma once

#include <optional>
#include <vector>

#include "connector/config.h"
#include "connector/source/source.h"

namespace oncesink {

// What --until-idle waits for. It asks the ledger, so it does not matter which worker commits.
class IdleGoal {
 public:
  IdleGoal(const ConnectorConfig& config, Cluster& cluster, Ledger& ledger)
      : config_(config), cluster_(cluster), ledger_(ledger) {}

  // Returns the ledger's totals, once it has reached what was readable at the first call.
  absl::StatusOr<std::optional<Counts>> Check();
  // They are as the first check found them.
  const std::vector<Topic>& topics() const { return topics_; }

 private:
  const ConnectorConfig& config_;
  Cluster& cluster_;
  Ledger& ledger_;
  std::vector<Topic> topics_;
  std::optional<Offsets> goal_;
};

}  // namespace oncesink
