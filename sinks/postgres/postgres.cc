#include "sinks/postgres/postgres.h"

#include "absl/cleanup/cleanup.h"
#include "idempotency/ledger/postgres_ledger.h"
#include "idempotency/ledger/postgres_schema.h"
#include "sinks/postgres/config.h"
#include "sinks/postgres/target_cache.h"
#include "sinks/postgres/writer.h"
#include "sinks/table/succession.h"

namespace oncesink::postgres_sink {
namespace {

constexpr BatchLimits kBatch = {
    .max_records = 20'000, .max_bytes = 16 << 20, .linger = absl::Milliseconds(5)};

// Records may name tables, and every table that a transaction touches takes a lock.
constexpr size_t kMaxTablesPerCommit = 200;

// Rows are encoded for the tables as they were at the last commit. If a table is new or has
// changed, the commit encodes again, from verdicts that the old columns have not touched.
struct EncodedBatch final : Encoded {
  using Encoded::Encoded;

  table::WritesByRoute writes;
  std::optional<EncodedRows> rows;
  uint64_t targets_version = 0;
};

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
        targets_(config_->tables, context_, db_) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    RETURN_IF_ERROR(ledger_.CheckAccess());
    if (context_.only_checking) return targets_.Check(topics);
    // This comes before the claim, and a frozen owner may have added a column.
    const PostgresTakeover::Watch watch(takeover_);
    return targets_.Check(topics);
  }

  Ledger& ledger() override { return ledger_; }

  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch,
                                                  const Verdicts& judged) override {
    auto encoded = std::make_unique<EncodedBatch>(judged);
    ASSIGN_OR_RETURN(encoded->writes, table::RouteWrites(config_->tables, batch,
                                                         kMaxTablesPerCommit, encoded->verdicts));
    if (auto known = targets_.KnownTargets(batch, encoded->verdicts, encoded->writes)) {
      encoded->rows.emplace(batch, encoded->verdicts, *std::move(known), std::move(spare_cells_));
      encoded->targets_version = targets_.version();
    }
    return encoded;
  }

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    absl::StatusOr<Committed> committed = TryCommit(batch, static_cast<EncodedBatch&>(encoded));
    if (committed.ok()) return committed;
    // A table may have been replaced, and after a failover the catalog may be an older one.
    const bool relied_on_cache = targets_.Forget() && std::exchange(has_committed_, false);
    if (relied_on_cache && OutcomeOf(committed.status()) == Outcome::kNeedsOperator)
      return Unavailable(committed.status().message());
    return committed;
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) override {
    return targets_.Preview(record);
  }

  void Interrupt() override { db_.Interrupt(); }

 private:
  absl::StatusOr<Committed> TryCommit(const Batch& batch, EncodedBatch& encoded) {
    const absl::Cleanup rollback = [this] { db_.Rollback(); };
    // No claim can begin while this waits, not even that of the frozen worker's partitions.
    const PostgresTakeover::Watch watch(takeover_);
    RETURN_IF_ERROR(ledger_.Begin(batch.lease, StartingPositions(batch, encoded.verdicts)));
    // An error at COMMIT could not be traced to its record.
    db_.Queue("SET CONSTRAINTS ALL IMMEDIATE");
    // Or a null in an array would become the word.
    db_.Queue("SET LOCAL array_nulls = on");
    ASSIGN_OR_RETURN(const TargetCache::TargetByRoute targets,
                     targets_.Update(batch, encoded.verdicts, encoded.writes));
    RETURN_IF_ERROR(db_.Flush().status());
    if (!encoded.rows || encoded.targets_version != targets_.version()) {
      encoded.rows.emplace(batch, encoded.verdicts,
                           targets_.Assign(batch, encoded.verdicts, encoded.writes, targets),
                           Cells());
    }
    EncodedRows& rows = *encoded.rows;
    RETURN_IF_ERROR(Writer(db_, rows).Write());
    targets_.Confirm(encoded.writes);

    LedgerUpdate update = UpdateFor(batch, rows.verdicts());
    RETURN_IF_ERROR(ledger_.Commit(update));
    has_committed_ = true;
    spare_cells_ = std::move(rows.cells());
    return Committed{std::move(rows.verdicts()), std::move(update)};
  }

  const std::shared_ptr<const Config> config_;
  const SinkContext context_;
  postgres::Connection db_;
  PostgresLedger ledger_;
  PostgresTakeover takeover_;
  TargetCache targets_;
  Cells spare_cells_;           // They are kept for their memory.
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
      .problems_unless_replica = table::MissingKeys(config->tables),
      .succession =
          [config](const Record& earlier, const Record& later) {
            return table::SuccessionOf(config->tables.For(later.partition->topic), earlier, later);
          },
  };
}

}  // namespace

SinkType Type() { return MakeSinkType<Config>("postgres", DeclareConfig, CheckConfig, Configure); }

}  // namespace oncesink::postgres_sink
