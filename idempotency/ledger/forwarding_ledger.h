#pragma once

#include "idempotency/ledger/ledger.h"

namespace oncesink {

// Passes every call on. A sink that keeps something of its own beside the ledger derives from it.
class ForwardingLedger : public Ledger {
 public:
  explicit ForwardingLedger(Ledger& store) : store_(store) {}

  absl::StatusOr<std::optional<LedgerState>> Read() override { return store_.Read(); }
  absl::StatusOr<std::vector<ChunkRef>> ListChunks(absl::Span<const Partition> of) override {
    return store_.ListChunks(of);
  }
  std::optional<std::string> WarnOfAge() override { return store_.WarnOfAge(); }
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
  absl::Status Verify(const Lease& lease) override { return store_.Verify(lease); }
  absl::StatusOr<Lease> Claim(const ClaimRequest& request) override {
    return store_.Claim(request);
  }
  absl::Status Write(const Lease& lease, const LedgerUpdate& update) override {
    return store_.Write(lease, update);
  }
  absl::Status Delete() override { return store_.Delete(); }

 private:
  Ledger& store_;
};

}  // namespace oncesink
