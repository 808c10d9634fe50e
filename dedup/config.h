#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "config/options.h"
#include "idempotency/ledger/ledger.h"
#include "record/selector.h"

namespace oncesink {

enum class ScopeKind { kTopic, kConnector, kPartition };
enum class OnMissingId { kReject, kPass };

// The config's `dedup` object.
struct DedupConfig {
  std::vector<Selector> id;
  absl::Duration ttl;
  ScopeKind scope = ScopeKind::kTopic;
  OnMissingId on_missing_id = OnMissingId::kReject;
  int64_t max_memory = int64_t{1} << 30;
  std::string dir;
  std::vector<Selector> json_fields;  // The format's, which may change an ID.

  bool enabled() const { return !id.empty(); }
  // With no dedup, nothing ties partitions together.
  ScopeKind sharing() const { return enabled() ? scope : ScopeKind::kPartition; }
  IdRecipe recipe() const;
};

void DeclareDedup(config::Options& options, DedupConfig& dedup);

}  // namespace oncesink
