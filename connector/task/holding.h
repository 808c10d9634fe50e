#pragma once

#include <string>
#include <vector>

#include "connector/source/source.h"
#include "dedup/config.h"

namespace oncesink {

// The scopes that one task must read.
struct Holding {
  struct Scope {
    std::string name;
    std::vector<Partition> partitions;

    friend bool operator==(const Scope&, const Scope&) = default;
  };

  std::vector<Topic> topics;  // All of the connector's, in order.
  std::vector<Scope> scopes;

  // In order.
  std::vector<Partition> partitions() const;

  friend bool operator==(const Holding&, const Holding&) = default;
};

// Each scope has one anchor partition, and goes to whoever the group gives that.
Holding HoldingFor(ScopeKind kind, absl::Span<const Topic> topics,
                   absl::Span<const Partition> given, bool dealt_in_turn);

}  // namespace oncesink
