#pragma once

#include <string>
#include <vector>

#include "connector/source/source.h"
#include "dedup/config.h"

namespace oncesink {

// The scopes that one task must read.
struct Assignment {
  struct Scope {
    std::string name;
    std::vector<Partition> partitions;
    std::vector<Partition> unread;  // The ledger's other partitions in this scope.

    friend bool operator==(const Scope&, const Scope&) = default;
  };

  std::vector<Topic> topics;  // All of the connector's, in order.
  std::vector<Scope> scopes;

  // Both are in order.
  std::vector<Partition> partitions() const;
  std::vector<Partition> unread() const;

  friend bool operator==(const Assignment&, const Assignment&) = default;
};

// What the consumer group has given to this task.
struct GroupShare {
  absl::Span<const Topic> subscription;  // Both are in order.
  absl::Span<const Partition> given;
  bool is_in_turn = false;  // All members subscribe alike, and get partitions in turn.
};

// Each scope has one anchor partition, and goes to whoever the group gives that.
Assignment AssignmentFor(ScopeKind kind, absl::Span<const Topic> topics, const GroupShare& share);

}  // namespace oncesink
