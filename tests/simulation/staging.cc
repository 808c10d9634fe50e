#include "tests/simulation/staging.h"

#include "idempotency/ledger/forwarding_ledger.h"

namespace oncesink::simulation {
namespace {

class Stager final : public Sink, private ForwardingLedger {
 public:
  Stager(std::unique_ptr<Sink> inner, std::shared_ptr<Staged> staged)
      : ForwardingLedger(inner->ledger()), inner_(std::move(inner)), staged_(std::move(staged)) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    return inner_->Check(topics);
  }
  Ledger& ledger() override { return *this; }
  void Interrupt() override {}

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    absl::StatusOr<Committed> committed = inner_->Commit(batch, encoded);
    RETURN_IF_ERROR(Settle(committed.status()));
    committed->wants_flush = staged_->written.size() > kMostStaged;
    return committed;
  }

  absl::Status Stage(const Lease& lease, const LedgerUpdate& update) override {
    return Settle(inner_->ledger().Write(lease, update));
  }

  absl::Status Flush() override {
    staged_->is_flushing = true;
    const absl::Status status = Settle(inner_->ledger().Write({}, {}));
    staged_->is_flushing = false;
    return status;
  }

 private:
  static constexpr size_t kMostStaged = 40;

  absl::StatusOr<Lease> Claim(const ClaimRequest& request) override {
    *staged_ = {.is_flushing = true};
    absl::StatusOr<Lease> lease = inner_->ledger().Claim(request);
    *staged_ = {};
    return lease;
  }

  absl::Status Write(const Lease& lease, const LedgerUpdate& update) override {
    RETURN_IF_ERROR(Stage(lease, update));
    return Flush();
  }

  absl::Status Settle(const absl::Status& status) {
    if (status.ok() && !staged_->is_lost) return status;
    const bool was_lost = staged_->is_lost;
    *staged_ = {.is_lost = true};
    return was_lost ? Fenced("what was staged is lost") : status;
  }

  const std::unique_ptr<Sink> inner_;
  const std::shared_ptr<Staged> staged_;
};

}  // namespace

std::unique_ptr<Sink> StagingSink(std::unique_ptr<Sink> inner, std::shared_ptr<Staged> staged) {
  return std::make_unique<Stager>(std::move(inner), std::move(staged));
}

}  // namespace oncesink::simulation
