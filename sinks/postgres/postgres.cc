#include "sinks/postgres/postgres.h"

#include "idempotency/ledger/postgres_ledger.h"
#include "idempotency/ledger/postgres_schema.h"
#include "sinks/postgres/config.h"
#include "sinks/postgres/encoder.h"
#include "sinks/postgres/inspector.h"
#include "sinks/postgres/opener.h"
#include "sinks/postgres/read_back.h"
#include "sinks/postgres/recheck.h"
#include "sinks/postgres/target_cache.h"
#include "sinks/postgres/writer.h"
#include "sinks/table/item_config.h"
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
  EncodedBatch(const Verdicts& judged, EncoderPool::Lease own_encoder)
      : Encoded(judged), encoder(std::move(own_encoder)) {}

  EncoderPool::Lease encoder;
  table::WritesByRoute writes;
  std::optional<Verdicts> routed;  // These are the verdicts before any row was made.
  Definitions definitions;         // The rows are made for these.
  std::optional<EncodedRows> rows;
  bool is_written = false;
};

class PostgresSink final : public Sink {
 public:
  PostgresSink(std::shared_ptr<const Config> config, SinkContext context,
               std::shared_ptr<Findings> findings)
      : config_(std::move(config)),
        context_(std::move(context)),
        db_(config_->server),
        // Rows and positions are lost together, but dead letters' copies and the group's offsets
        // in Kafka would outlive them.
        ledger_(db_, context_.ledger, Durability::kOnDisk),
        takeover_(db_, context_.ledger),
        targets_(context_, db_),
        inspector_(config_->tables, context_, db_, targets_),
        opener_(db_, ledger_),
        findings_(std::move(findings)),
        encoders_(config_->tables, context_) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    const absl::Status access = ledger_.CheckAccess();
    if (const int version = db_.major_version().value_or(postgres::kOldestVersion);
        version < postgres::kOldestVersion) {
      return NeedsOperator("the server is Postgres ", version, ", and this sink needs ",
                           postgres::kOldestVersion, " or later; upgrade the server");
    }
    RETURN_IF_ERROR(access);
    if (context_.only_checking) return inspector_.Check(topics);
    // This comes before the claim, and a frozen owner may have added a column.
    const PostgresTakeover::Watch watch(takeover_);
    return inspector_.Check(topics);
  }

  Ledger& ledger() override { return ledger_; }

  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch,
                                                  const Verdicts& judged) override {
    auto encoded = std::make_unique<EncodedBatch>(judged, encoders_.Take());
    ASSIGN_OR_RETURN(encoded->writes, table::RouteWrites(config_->tables, batch,
                                                         kMaxTablesPerCommit, encoded->verdicts));
    encoded->routed = encoded->verdicts;
    const Definitions known = targets_.Known(encoded->writes);
    if (known.size() == encoded->writes.size()) MakeRows(batch, *encoded, known);
    return encoded;
  }

  absl::Status WriteAhead(const Batch& batch, Encoded& encoded) override {
    const absl::Status status =
        Write(batch, static_cast<EncodedBatch&>(encoded), /*has_turn=*/false);
    return status.ok() ? status : OnFailure(status);
  }

  absl::StatusOr<bool> IsInTheWay(const Batch& batch) override { return opener_.IsInTheWay(batch); }

  absl::Status Rollback() override {
    return db_.Rollback() ? absl::OkStatus() : Unavailable("Postgres: the connection was lost");
  }

  void Disconnect() override { db_.Close(); }

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    absl::StatusOr<Committed> committed = TryCommit(batch, static_cast<EncodedBatch&>(encoded));
    if (!committed.ok()) return OnFailure(committed.status());
    return committed;
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) override {
    return inspector_.Preview(record);
  }

  void Interrupt() override { db_.Interrupt(); }

 private:
  absl::Status OnFailure(const absl::Status& cause) {
    const bool has_lasted = db_.Rollback();
    // A table may have been replaced, and after a failover the catalog may be an older one.
    const bool relied_on_cache = targets_.Forget() && std::exchange(has_committed_, false);
    if ((relied_on_cache && OutcomeOf(cause) == Outcome::kNeedsOperator) ||
        (IsContended(cause) && !has_lasted))
      return Unavailable(cause.message());
    return cause;
  }

  // Makes the rows, unless they are made for these definitions and with all that is known of keys.
  // Returns whether it has.
  bool MakeRows(const Batch& batch, EncodedBatch& encoded, const Definitions& definitions) {
    if (encoded.rows && encoded.definitions == definitions && encoded.encoder->Knows(*findings_))
      return false;
    if (encoded.rows) encoded.verdicts = *encoded.routed;
    encoded.definitions = definitions;
    encoded.rows.emplace(
        batch, encoded.verdicts,
        encoded.encoder->Assign(batch, encoded.verdicts, encoded.writes, definitions, *findings_),
        encoded.encoder->cells());
    return true;
  }

  absl::Status Write(const Batch& batch, EncodedBatch& encoded, bool has_turn) {
    // No claim can begin while this waits, not even that of the frozen worker's partitions.
    const PostgresTakeover::Watch watch(takeover_);
    RETURN_IF_ERROR(db_.MeasureRoundTrip());
    // These have no more rejects than the others, for which the task has checked it.
    encoded.routed->FollowRejects(encoded.verdicts.earlier_rejects());
    const Definitions known = targets_.Known(encoded.writes);
    for (const auto& [route, definition] : known) definition->history.OnNewBatch();
    std::string copy;
    if (known.size() == encoded.writes.size()) {
      MakeRows(batch, encoded, known);
      copy = Writer(db_, *encoded.rows).FirstCopy();
    }
    ASSIGN_OR_RETURN(const Definitions pinned,
                     opener_.Open(batch, StartingPositions(batch, *encoded.routed), known, copy));
    const bool has_begun_copy = db_.is_copying();
    ASSIGN_OR_RETURN(const Definitions definitions,
                     targets_.Update(batch, *encoded.routed, encoded.writes, pinned, has_turn));
    if (!encoded.rows || definitions.size() < encoded.writes.size()) {
      // Records that have no table were rejected.
      encoded.verdicts = *encoded.routed;
      encoded.rows.reset();
    }
    const bool continues_copy = !MakeRows(batch, encoded, definitions) && db_.is_copying();
    if (has_begun_copy && !continues_copy) RETURN_IF_ERROR(db_.Run(Writer::kKeep).status());
    RETURN_IF_ERROR(Writer(db_, *encoded.rows).Write());
    encoded.encoder->Confirm(encoded.definitions, *findings_);
    encoded.is_written = true;
    return absl::OkStatus();
  }

  absl::StatusOr<Committed> TryCommit(const Batch& batch, EncodedBatch& encoded) {
    const bool is_written_ahead = encoded.is_written;
    if (!is_written_ahead) RETURN_IF_ERROR(Write(batch, encoded, /*has_turn=*/true));
    const PostgresTakeover::Watch watch(takeover_);
    if (is_written_ahead) RETURN_IF_ERROR(RecheckRefusals(db_, *encoded.rows));
    LedgerUpdate update = UpdateFor(batch, encoded.verdicts);
    RETURN_IF_ERROR(ledger_.Commit(update));
    has_committed_ = true;
    return Committed{.verdicts = std::move(encoded.verdicts),
                     .update = std::move(update),
                     .rest = opener_.rest()};
  }

  const std::shared_ptr<const Config> config_;
  const SinkContext context_;
  postgres::Connection db_;
  PostgresLedger ledger_;
  PostgresTakeover takeover_;
  TargetCache targets_;
  Inspector inspector_;
  Opener opener_;
  const std::shared_ptr<Findings> findings_;
  EncoderPool encoders_;
  bool has_committed_ = false;  // Since the tables were last forgotten.
};

SinkConfig Configure(const std::shared_ptr<const Config>& config) {
  return {
      .make =
          [config, findings = std::make_shared<SharedFindings>()](const SinkContext& context) {
            return std::make_unique<PostgresSink>(config, context, findings->Get());
          },
      .read_back = std::bind_front(MakeReadBack, config),
      .batch = kBatch,
      .ledger_sql =
          [config](const LedgerConfig& ledger) {
            return PostgresLedgerSetup(ledger.prefix,
                                       postgres::RoleOf(config->server).value_or("oncesink"));
          },
      .problems_unless_replica = table::MissingKeys(config->tables),
      .writes_side_by_side = true,
      .succession =
          [config](const Record& earlier, const Record& later) {
            return table::SuccessionOf(config->tables.For(later.topic()), earlier, later);
          },
  };
}

}  // namespace

SinkType Type() {
  SinkType type = MakeSinkType<Config>("postgres", DeclareConfig, CheckConfig, Configure);
  absl::StrAppend(&type.reference, "\n### `children`\n\n", table::ChildMarkdown(kPostgresRules));
  return type;
}

}  // namespace oncesink::postgres_sink
