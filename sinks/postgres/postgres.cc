#include "sinks/postgres/postgres.h"

#include "absl/cleanup/cleanup.h"
#include "idempotency/ledger/postgres_ledger.h"
#include "idempotency/ledger/postgres_schema.h"
#include "sinks/postgres/config.h"
#include "sinks/postgres/router.h"
#include "sinks/postgres/succession.h"
#include "sinks/postgres/writer.h"

namespace oncesink::postgres_sink {
namespace {

constexpr BatchLimits kBatch = {
    .max_records = 20'000, .max_bytes = 16 << 20, .linger = absl::Milliseconds(5)};

class PostgresSink final : public Sink {
 public:
  PostgresSink(std::shared_ptr<const Config> config, SinkContext context)
      : config_(std::move(config)),
        context_(std::move(context)),
        db_(config_->server),
        // Rows and positions are lost together, but dead letters' copies and the group's offsets
        // in Kafka would outlive them.
        ledger_(db_, context_.ledger, Durability::kOnDisk),
        takeover_(db_, context_.ledger),
        router_(*config_, context_, db_) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    RETURN_IF_ERROR(ledger_.CheckAccess());
    if (context_.only_checking) return router_.Check(topics);
    // This comes before the claim, and a frozen owner may have added a column.
    const PostgresTakeover::Watch watch(takeover_);
    return router_.Check(topics);
  }

  Ledger& ledger() override { return ledger_; }

  absl::Status Commit(const Lease& lease, Batch& batch) override {
    absl::Status status = TryCommit(lease, batch);
    if (status.ok()) return status;
    // A table may have been replaced, and after a failover the catalog may be an older one.
    const bool relied_on_cache = router_.Forget() && std::exchange(has_committed_, false);
    return relied_on_cache && OutcomeOf(status) == Outcome::kNeedsOperator
               ? Unavailable(status.message())
               : status;
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) override {
    return router_.Preview(record);
  }

  void Interrupt() override { db_.Interrupt(); }

 private:
  absl::Status TryCommit(const Lease& lease, Batch& batch) {
    const absl::Cleanup rollback = [this] { db_.Rollback(); };
    // No claim can begin while this waits, not even that of the frozen worker's partitions.
    const PostgresTakeover::Watch watch(takeover_);
    RETURN_IF_ERROR(ledger_.Begin(lease, batch.StartingPositions()));
    // An error at COMMIT could not be traced to its record.
    db_.Queue("SET CONSTRAINTS ALL IMMEDIATE");
    // Or a null in an array would become the word.
    db_.Queue("SET LOCAL array_nulls = on");
    ASSIGN_OR_RETURN(std::vector<Target*> targets, router_.Route(batch));
    RETURN_IF_ERROR(db_.Flush().status());
    RETURN_IF_ERROR(Writer(db_, batch, std::move(targets), cells_).Write());
    RETURN_IF_ERROR(ledger_.Commit(batch.Update()));
    has_committed_ = true;
    return absl::OkStatus();
  }

  const std::shared_ptr<const Config> config_;
  const SinkContext context_;
  postgres::Connection db_;
  PostgresLedger ledger_;
  PostgresTakeover takeover_;
  Router router_;
  Cells cells_;                 // Kept for its memory.
  bool has_committed_ = false;  // Since the tables were last forgotten.
};

SinkConfig Configure(const std::shared_ptr<const Config>& config) {
  return {
      .make =
          [config](const SinkContext& context) {
            return std::make_unique<PostgresSink>(config, context);
          },
      .batch = kBatch,
      .ledger_sql =
          [config](const LedgerConfig& ledger) {
            return PostgresLedgerSetup(ledger.prefix,
                                       postgres::RoleOf(config->server).value_or("oncesink"));
          },
      .problems_unless_replica = MissingKeys(*config),
      .succession =
          [config](const Record& earlier, const Record& later) {
            return SuccessionOf(config->For(later.partition->topic), earlier, later);
          },
  };
}

}  // namespace

SinkType Type() { return MakeSinkType<Config>("postgres", DeclareConfig, CheckConfig, Configure); }

}  // namespace oncesink::postgres_sink
