#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "connector/config.h"
#include "connector/source/source.h"
#include "connector/task/assignment.h"
#include "connector/task/metadata_poller.h"

namespace oncesink {

// Keeps a task in its consumer group, and works out which scopes it must read. No call waits for
// the cluster, and one thread at a time makes them.
class Membership {
 public:
  Membership(const ConnectorConfig& config, Group& group, MetadataPoller& poller)
      : config_(config), group_(group), poller_(poller) {}

  struct News {
    bool has_metadata = false;  // The poller has a new result.
    bool was_rebalanced = false;
    absl::Status failure;  // It ends the task.
  };
  News Poll();

  const Assignment& assignment() const { return assignment_; }
  // Returns whether the task must drop what it does and take up assignment(). That is also so after
  // a rebalance that gives the same scopes back, since they may have had another owner in between.
  bool has_changed() const { return has_changed_; }
  void AcknowledgeChange() { has_changed_ = false; }
  // Says why the task has nothing to read. It is empty if the task has, or if that is not known
  // yet.
  std::string_view standby_reason() const;

  // Subscribes to these topics of the ledger too. If that is a change, it gives up the assignment
  // and returns true, since a scope's anchor may be on one of them.
  bool WatchUnread(const std::vector<std::string>& topics);
  // Leaves the group and gives up the assignment. The next metadata, or Subscribe, joins again.
  absl::Status Leave();
  absl::Status Subscribe();

 private:
  void Reassign(bool was_rebalanced);
  void GiveUpAssignment();

  const ConnectorConfig& config_;
  Group& group_;
  MetadataPoller& poller_;
  std::vector<std::string> subscribed_;
  std::optional<std::vector<Partition>> given_;  // It is unset until the group has answered.
  Assignment assignment_;
  bool has_changed_ = false;
};

}  // namespace oncesink
