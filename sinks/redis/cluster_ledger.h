#pragma once

#include <set>

#include "base/clock.h"
#include "idempotency/ledger/forwarding_ledger.h"
#include "sinks/redis/markers.h"

namespace oncesink::redis_sink {

// The ledger of a cluster's sink: one in another store, together with the markers in the slots.
class ClusterLedger final : public ForwardingLedger {
 public:
  // All three must outlive it.
  ClusterLedger(Ledger& store, redis::Cluster& cluster, Markers& markers)
      : ForwardingLedger(store), cluster_(cluster), markers_(markers) {}

  // Fails unless the markers agree with the lease's positions.
  absl::Status Audit(const Lease& lease);

  // It also notices writes that a failover has lost while no record came.
  absl::Status Verify(const Lease& lease) override;
  absl::Status Delete() override;

 private:
  redis::Cluster& cluster_;
  Markers& markers_;
  std::set<std::string> replication_ids_;
  SystemClock clock_;
  absl::Duration look_at_ = -absl::InfiniteDuration();
};

}  // namespace oncesink::redis_sink
