#include "sinks/redis/cluster_ledger.h"

#include "clients/redis/server_info.h"

namespace oncesink::redis_sink {
namespace {

constexpr absl::Duration kLookAtNodesEvery = absl::Seconds(2);

}  // namespace

absl::Status ClusterLedger::Audit(const Lease& lease) {
  return UnlessReplaced(lease, markers_.Audit(lease));
}

// A primary gets a new replication ID whenever it starts or is promoted.
absl::Status ClusterLedger::Verify(const Lease& lease) {
  RETURN_IF_ERROR(ForwardingLedger::Verify(lease));
  if (clock_.Steady() < look_at_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<redis::Connection*> nodes, cluster_.FindPrimaries());
  std::set<std::string> ids;
  for (redis::Connection* node : nodes) {
    ASSIGN_OR_RETURN(std::string id, redis::ReplicationIdOf(*node));
    ids.insert(std::move(id));
  }
  if (std::exchange(replication_ids_, ids) != ids) markers_.Forget();
  RETURN_IF_ERROR(Audit(lease));
  look_at_ = clock_.Steady() + kLookAtNodesEvery;
  return absl::OkStatus();
}

// The ledger goes first, since it would take missing markers for a loss.
absl::Status ClusterLedger::Delete() {
  RETURN_IF_ERROR(ForwardingLedger::Delete());
  return At("the ledger is deleted, but its markers in Redis are not", markers_.DeleteAll());
}

}  // namespace oncesink::redis_sink
