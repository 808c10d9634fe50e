#pragma once

#include <array>
#include <optional>
#include <string>

#include "dedup/config.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/fate.h"
#include "tests/simulation/kafka.h"

namespace oncesink::simulation {

// What a seed keeps for its whole run.
struct Scenario {
  Scenario(Fate& fate, uint64_t seed) {
    constexpr std::array kOrders = {"key", "partition", "none", "strict"};
    workers = 1 + fate.Below(3);
    if (!fate.OneIn(8))
      promise.ttl = fate.OneIn(3) ? absl::InfiniteDuration() : absl::Seconds(3 + fate.Below(10));
    promise.scope_is_partition = fate.OneIn(2);
    promise.clocks_differ_by = fate.OneIn(2) ? absl::ZeroDuration() : absl::Seconds(1);
    if (fate.OneIn(3)) http_order = kOrders.at(fate.Below(kOrders.size()));
    promise.keeps_order = http_order != "none";
    http_groups = fate.OneIn(2);
    rewinds = !http_order && promise.ttl == absl::InfiniteDuration() && fate.OneIn(2);
    fate.mildness = 1 + fate.Below(4);
    if (fate.OneIn(2)) topics = 2 + static_cast<int>(fate.Below(kTopics.size() - 1));
    if (topics > 1 && !fate.OneIn(3)) {
      scope = ScopeKind::kConnector;
      promise.scope_is_partition = false;
    } else if (promise.scope_is_partition) {
      scope = ScopeKind::kPartition;
    }
    if (fate.OneIn(2)) shared_rows = 1 + fate.Below(fate.OneIn(2) ? 3 : 30);
    stages = !http_order && seed % 4 == 3;
    if (stages) shared_rows = 0;
  }

  audit::Promise promise;
  int64_t workers = 0;
  int topics = 1;  // With more, each worker has a list of its own until all heals.
  ScopeKind scope = ScopeKind::kTopic;
  std::optional<std::string> http_order;  // Nothing for the transactional sink.
  bool http_groups = false;
  int64_t shared_rows = 0;
  bool stages = false;  // One commit takes many batches, as in a lakehouse table.
  // Only where the result is still "once": with IDs that never expire, and no requests in doubt.
  bool rewinds = false;
};

}  // namespace oncesink::simulation
