#include "idempotency/ledger/standalone_ledger.h"

#include "idempotency/ledger/kafka_ledger.h"
#include "idempotency/ledger/postgres_ledger.h"
#include "idempotency/ledger/postgres_schema.h"

namespace oncesink {
namespace {

class InKafka final : public StandaloneLedger {
 public:
  InKafka(const LedgerConfig& config, const kafka::Properties& properties, const Log& log)
      : ledger_(properties, config, log) {}

  Ledger& ledger() override { return ledger_; }
  absl::Status CheckAccess(bool thorough) override { return ledger_.CheckAccess(thorough); }
  void Interrupt() override { ledger_.Interrupt(); }

 private:
  KafkaLedger ledger_;
};

class InPostgres final : public StandaloneLedger {
 public:
  // What is sent on the strength of a commit cannot be taken back after a failover.
  explicit InPostgres(const LedgerConfig& config)
      : db_({*config.url}), ledger_(db_, config, Durability::kOnStandbys) {}

  Ledger& ledger() override { return ledger_; }
  absl::Status CheckAccess(bool /*thorough*/) override { return ledger_.CheckAccess(); }
  void Interrupt() override { db_.Interrupt(); }

 private:
  postgres::Connection db_;
  PostgresLedger ledger_;
};

}  // namespace

std::unique_ptr<StandaloneLedger> MakeStandaloneLedger(const LedgerConfig& config,
                                                       const kafka::Properties& properties,
                                                       const Log& log) {
  if (config.url) return std::make_unique<InPostgres>(config);
  return std::make_unique<InKafka>(config, properties, log);
}

std::string StandaloneLedgerSql(const LedgerConfig& config) {
  return config.url ? PostgresLedgerSetup(config.prefix,
                                          postgres::RoleOf({*config.url}).value_or("oncesink"))
                    : "";
}

}  // namespace oncesink
