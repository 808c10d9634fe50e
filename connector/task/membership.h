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

  // It includes the scopes that are being handed over.
  const Assignment& assignment() const { return assignment_; }
  // Returns whether the task must drop what it does and take up assignment(). That is also so after
  // a rebalance that gives the same scopes back, since they may have had another owner in between.
  bool has_changed() const { return has_changed_; }
  void AcknowledgeChange() { has_changed_ = false; }
  // Says why the task has nothing to read. It is empty if the task has, or if that is not known
  // yet.
  std::string_view standby_reason() const;

  // A new owner loads a scope's IDs before it claims the scope. So a task that only loses scopes in
  // a rebalance goes on with them until it is fenced, and no record waits for that load.

  // The task holds a lease on all of assignment().
  void OnClaimed() { has_lease_ = true; }
  bool is_handing_over() const { return assignment_.scopes != dealt_.scopes; }
  // Drops these scopes, which others have claimed. It fails, and changes nothing, if the group has
  // left one of them with this task.
  absl::Status DropHandedOver(absl::Span<const std::string> scopes);

  // Subscribes to these topics of the ledger too. If that is a change, it gives up the assignment
  // and returns true, since a scope's anchor may be on one of them.
  bool WatchUnread(const std::vector<std::string>& topics);
  // Leaves the group and gives up the assignment. The next metadata, or Subscribe, joins again.
  absl::Status Leave();
  absl::Status Subscribe();

 private:
  void Reassign(bool was_rebalanced);
  bool MayHandOver(const Metadata& metadata) const;
  void GiveUpAssignment();

  const ConnectorConfig& config_;
  Group& group_;
  MetadataPoller& poller_;
  std::vector<std::string> subscribed_;
  std::optional<std::vector<Partition>> given_;  // It is unset until the group has answered.
  Assignment dealt_;  // It has the scopes that the group means this task to have.
  Assignment assignment_;
  bool has_lease_ = false;
  bool has_changed_ = false;
};

}  // namespace oncesink
