#include "connector/task/assignment.h"

#include <algorithm>

#include "connector/source/log_places.h"

namespace oncesink {

std::vector<Partition> Assignment::partitions() const {
  std::vector<Partition> all;
  for (const Scope& scope : scopes) all.append_range(scope.partitions);
  return all;
}

std::vector<Partition> Assignment::unread() const {
  std::vector<Partition> all;
  for (const Scope& scope : scopes) all.append_range(scope.unread);
  return all;
}

Assignment AssignmentFor(ScopeKind kind, absl::Span<const Topic> topics, const GroupShare& share) {
  Assignment assignment = {{topics.begin(), topics.end()}};
  const std::vector<Partition> all = PartitionsOf(topics);
  const auto is_given = [&](const Partition& partition) {
    return std::ranges::binary_search(share.given, partition);
  };
  switch (kind) {
    case ScopeKind::kPartition:
      for (const Partition& partition : all) {
        if (is_given(partition))
          assignment.scopes.push_back({absl::StrCat(partition), {partition}});
      }
      break;
    case ScopeKind::kConnector:
      if (!all.empty() && is_given({share.subscription[0].name, 0}))
        assignment.scopes.push_back({"all topics", all});
      break;
    case ScopeKind::kTopic:
      for (size_t i = 0; i < topics.size(); ++i) {
        // Dealt in turn, every partition 0 may land on one member, but neighbours in the list never
        // do.
        const Partition anchor =
            share.is_in_turn && i < all.size() ? all[i] : Partition{topics[i].name, 0};
        if (is_given(anchor))
          assignment.scopes.push_back({topics[i].name, PartitionsOf(topics.subspan(i, 1))});
      }
      break;
  }
  return assignment;
}

}  // namespace oncesink
