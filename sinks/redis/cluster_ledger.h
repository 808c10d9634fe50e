#pragma once

#include <set>

#include "base/clock.h"
#include "idempotency/ledger/ledger.h"
#include "sinks/redis/markers.h"

namespace oncesink::redis_sink {

// The ledger of a cluster's sink: one in another store, together with the markers in the slots.
class ClusterLedger final : public Ledger {
 public:
  // All three must outlive it.
  ClusterLedger(Ledger& store, redis::Cluster& cluster, Markers& markers)
      : store_(store), cluster_(cluster), markers_(markers) {}

  // Fails unless the markers agree with the lease's positions.
  absl::Status Audit(const Lease& lease);

  // It also notices writes that a failover has lost while no record came.
  absl::Status Verify(const Lease& lease) override;
  absl::Status Delete() override;

  absl::StatusOr<std::optional<LedgerState>> Read() override { return store_.Read(); }
  absl::StatusOr<std::vector<ChunkRef>> ListChunks(absl::Span<const Partition> of) override {
    return store_.ListChunks(of);
  }
  absl::StatusOr<std::vector<ChunkRef>> GlanceAtChunks(absl::Span<const Partition> of) override {
    return store_.GlanceAtChunks(of);
  }
  absl::StatusOr<std::vector<Chunk>> LoadChunks(absl::Span<const ChunkRef> chunks) override {
    return store_.LoadChunks(chunks);
  }
  absl::Status ScanDeadLetters(const LetterRef& first, LetterVisitor visit) override {
    return store_.ScanDeadLetters(first, visit);
  }
  absl::StatusOr<int64_t> CountDeadLetters() override { return store_.CountDeadLetters(); }
  absl::StatusOr<Lease> Claim(const ClaimRequest& request) override {
    return store_.Claim(request);
  }
  absl::Status Write(const Lease& lease, const LedgerUpdate& update) override {
    return store_.Write(lease, update);
  }

 private:
  Ledger& store_;
  redis::Cluster& cluster_;
  Markers& markers_;
  std::set<std::string> replication_ids_;
  SystemClock clock_;
  absl::Duration look_at_ = -absl::InfiniteDuration();
};

}  // namespace oncesink::redis_sink
