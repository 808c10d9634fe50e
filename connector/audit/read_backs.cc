#include "connector/audit/read_backs.h"

#include "idempotency/ledger/postgres_view.h"

namespace oncesink::audit {
namespace {

class SinksLedger final : public ReadBack {
 public:
  explicit SinksLedger(const ConnectorConfig& config)
      : sink_(config.MakeSink(/*only_checking=*/true)) {}

  LedgerView& ledger() override { return sink_->ledger(); }
  void Interrupt() override { sink_->Interrupt(); }

 private:
  const std::unique_ptr<Sink> sink_;
};

class LedgerInPostgres final : public ReadBack {
 public:
  explicit LedgerInPostgres(const LedgerConfig& config)
      : snapshot_({*config.url}), ledger_(snapshot_, config) {}

  LedgerView& ledger() override { return ledger_; }
  void Interrupt() override { snapshot_.Interrupt(); }

 private:
  postgres::Snapshot snapshot_;
  PostgresLedgerView ledger_;
};

}  // namespace

std::unique_ptr<ReadBack> MakeReadBack(const ConnectorConfig& config) {
  if (config.sink.read_back)
    return config.sink.read_back(config.ContextForSink(/*only_checking=*/true));
  if (config.ledger.url) return std::make_unique<LedgerInPostgres>(config.ledger);
  return std::make_unique<SinksLedger>(config);
}

}  // namespace oncesink::audit
