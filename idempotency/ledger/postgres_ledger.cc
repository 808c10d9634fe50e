#include "idempotency/ledger/postgres_ledger.h"

#include <algorithm>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "idempotency/ledger/postgres_schema.h"
#include "idempotency/ledger/postgres_values.h"

namespace oncesink {
namespace {

using postgres::IntParam;
using postgres::Params;
using postgres::Result;
using postgres::TextParam;
namespace values = postgres_values;

constexpr int kPostgresClaimAttempts = 3;
constexpr std::string_view kLockNotAvailable = "55P03";
// Plain SQL cannot raise an error, but it can fail to read this as a number.
constexpr std::string_view kFencedText = "oncesink is fenced, and holds ";

}  // namespace

PostgresLedger::PostgresLedger(postgres::Connection& db, LedgerConfig config, Durability durability)
    : db_(db),
      config_(std::move(config)),
      name_(TextParam(config_.name)),
      durability_(durability),
      transaction_(db, config_),
      takeover_(db, config_) {}

std::string PostgresLedger::Sql(std::string_view text) const {
  return absl::StrReplaceAll(text, {{"{schema}", postgres::QuoteName(config_.prefix)},
                                    {"{positions}", values::UnnestPositions()},
                                    {"{position_columns}", values::PositionColumns()}});
}

// Outside a transaction, the settings last to the end of the pipeline.
absl::StatusOr<Result> PostgresLedger::Query(std::string_view text, const Params& params) {
  db_.Queue(transaction_.LedgerSettings());
  return db_.Run(Sql(text), params);
}

absl::Status PostgresLedger::NeedsSetup(std::string_view problem) const {
  return NeedsOperator(problem, "; have a DBA run the output of: oncesink ledger sql FILE");
}

absl::StatusOr<bool> PostgresLedger::TablesExist() {
  ASSIGN_OR_RETURN(const Result found, db_.Run(R"(
    SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE nspname = $1 AND relname = ANY($2::text[]))",
                                               {TextParam(config_.prefix), values::TableNames()}));
  return std::cmp_equal(found.rows(), kPostgresLedgerTables.size());
}

absl::Status PostgresLedger::CheckAccess() {
  ASSIGN_OR_RETURN(const bool exist, TablesExist());
  if (!exist && !config_.create) {
    return NeedsSetup(absl::StrCat("schema ", config_.prefix,
                                   " lacks the ledger's tables, and ledger.create is false"));
  }
  ASSIGN_OR_RETURN(const Result allowed,
                   db_.Run(exist ? R"(
    SELECT bool_and(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, privilege))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
         unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
    WHERE nspname = $1 AND relname = ANY($2::text[]))"
                                 : R"(
    SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
                    has_database_privilege(current_database(), 'CREATE')))",
                           exist ? Params{TextParam(config_.prefix), values::TableNames()}
                                 : Params{TextParam(config_.prefix)}));
  if (allowed.Bool(0, 0)) return absl::OkStatus();
  return NeedsSetup(absl::StrCat("this role may not ", exist ? "use" : "create",
                                 " the ledger's tables in schema ", config_.prefix));
}

absl::Status PostgresLedger::CreateTables() {
  RETURN_IF_ERROR(CheckAccess());
  // IF NOT EXISTS still asks for the right to create a schema.
  ASSIGN_OR_RETURN(const Result schema, db_.Run("SELECT FROM pg_namespace WHERE nspname = $1",
                                                {TextParam(config_.prefix)}));
  const absl::Status created = db_.RunScript(
      absl::StrCat(transaction_.OwnTimeouts(), ";", transaction_.ShortLockWait(),
                   ";SELECT pg_advisory_xact_lock(", AdvisoryLockKey(config_.prefix), ");",
                   schema.rows() == 0 ? Sql("CREATE SCHEMA IF NOT EXISTS {schema};") : "",
                   PostgresLedgerTables(config_.prefix)));
  // A duplicate in the catalog: another worker made them at the same moment.
  return IsBadData(created) ? Unavailable(created.message()) : created;
}

absl::StatusOr<std::optional<LedgerState>> PostgresLedger::Read() {
  ASSIGN_OR_RETURN(const bool exist, TablesExist());
  if (!exist) return std::nullopt;
  return ReadRows();
}

absl::StatusOr<std::optional<LedgerState>> PostgresLedger::ReadRows() {
  ASSIGN_OR_RETURN(
      const Result connector,
      Query("SELECT format, scope, id_hash FROM {schema}.connectors WHERE ledger = $1", {name_}));
  if (connector.rows() == 0) return std::nullopt;
  RETURN_IF_ERROR(CheckFormat(connector.Int(0, 0)));
  LedgerState state = {{connector.String(0, 1), connector.String(0, 2)}};

  ASSIGN_OR_RETURN(const Result rows, Query(R"(
    SELECT {position_columns}, owner, token FROM {schema}.partitions
    WHERE ledger = $1 ORDER BY topic, partition)",
                                            {name_}));
  for (int i = 0; i < rows.rows(); ++i) {
    ASSIGN_OR_RETURN(state.partitions.emplace_back(), values::OwnershipAt(rows, i));
  }
  return state;
}

absl::StatusOr<std::vector<ChunkRef>> PostgresLedger::ListChunks(
    absl::Span<const Partition> partitions) {
  ASSIGN_OR_RETURN(
      const Result rows,
      Query(R"(
    SELECT topic, partition, id, committed_ms FROM {schema}.chunks
    WHERE ledger = $1 AND (topic, partition) IN (SELECT * FROM unnest($2::text[], $3::int8[])))",
            {name_, values::Column(partitions, [](const Partition& p) { return p.topic; }),
             values::Column(partitions, [](const Partition& p) { return p.index; })}));
  std::vector<ChunkRef> chunks(rows.rows());
  for (int i = 0; i < rows.rows(); ++i) chunks[i] = values::ChunkAt(rows, i);
  return chunks;
}

absl::StatusOr<std::vector<Chunk>> PostgresLedger::LoadChunks(absl::Span<const ChunkRef> chunks) {
  ASSIGN_OR_RETURN(const Result rows, Query(R"(
    SELECT topic, partition, id, committed_ms, entries FROM {schema}.chunks
    WHERE ledger = $1 AND id = ANY($2::int8[]))",
                                            {name_, values::Ids(chunks)}));
  std::vector<Chunk> loaded(rows.rows());
  for (int i = 0; i < rows.rows(); ++i) loaded[i] = {values::ChunkAt(rows, i), rows.String(i, 4)};
  return loaded;
}

absl::Status PostgresLedger::ScanDeadLetters(const LetterRef& first, LetterVisitor visit) {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, Read());
  if (!state) return absl::OkStatus();
  LetterRef from = first;
  for (std::string_view comparison = ">=";; comparison = ">") {
    ASSIGN_OR_RETURN(const Result rows, Query(absl::StrCat(R"(
      SELECT topic, partition, record_offset, topic_id, timestamp_ms, key, value, headers,
             fingerprint, reason, rejected_ms
      FROM {schema}.dead_letters
      WHERE ledger = $1 AND (topic, partition, record_offset, topic_id) )",
                                                           comparison, R"( ($2, $3, $4, $5)
      ORDER BY topic, partition, record_offset, topic_id LIMIT 50)"),
                                              values::LetterParams(name_, from)));
    if (rows.rows() == 0) return absl::OkStatus();
    for (int i = 0; i < rows.rows(); ++i) {
      const DeadLetter letter = values::LetterAt(rows, i);
      ASSIGN_OR_RETURN(const bool goes_on, visit(letter));
      if (!goes_on) return absl::OkStatus();
      from = letter.ref();
    }
  }
}

absl::StatusOr<int64_t> PostgresLedger::CountDeadLetters() {
  ASSIGN_OR_RETURN(const bool exist, TablesExist());
  if (!exist) return 0;
  ASSIGN_OR_RETURN(const Result count,
                   Query("SELECT count(*) FROM {schema}.dead_letters WHERE ledger = $1", {name_}));
  return count.Int(0, 0);
}

std::optional<std::string> PostgresLedger::WarnOfAge() {
  const std::optional<int> version = db_.major_version();
  if (version.value_or(postgres::kOldestVersion) >= postgres::kOldestVersion) return std::nullopt;
  return absl::StrCat("the ledger is in Postgres ", *version, ", and the oldest that is tested is ",
                      postgres::kOldestVersion);
}

absl::Status PostgresLedger::Delete() {
  ASSIGN_OR_RETURN(const bool exist, TablesExist());
  if (!exist) return absl::OkStatus();
  return PastBlockers({}, [this] { return TryDelete(); });
}

absl::Status PostgresLedger::TryDelete() {
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  QueueClaimLock();
  // The partitions go first: their locks wait out a commit that would add to the others.
  for (const char* table : {"partitions", "chunks", "dead_letters", "connectors"})
    db_.Queue(Sql(absl::StrCat("DELETE FROM {schema}.", table, " WHERE ledger = $1")), {name_});
  return transaction_.Commit(durability_);
}

void PostgresLedger::QueueClaimLock() {
  transaction_.QueueBegin();
  db_.Queue(transaction_.OwnTimeouts());
  db_.Queue(transaction_.ShortLockWait());
  db_.Queue("SELECT pg_advisory_xact_lock($1)", {IntParam(transaction_.claim_lock())});
}

absl::Status PostgresLedger::PastBlockers(const PostgresTakeover::Partitions& partitions,
                                          absl::FunctionRef<absl::Status()> attempt) {
  for (int attempts = 1;; ++attempts) {
    absl::Status status = attempt();
    if (status.ok() || db_.last_error().sqlstate != kLockNotAvailable) return status;
    if (attempts == kPostgresClaimAttempts) {
      return Unavailable(
          "another session keeps the ledger's rows locked. If it is a frozen worker "
          "under another role, grant this one pg_signal_backend and pg_read_all_stats");
    }
    RETURN_IF_ERROR(takeover_.EndHolders(partitions));
  }
}

absl::StatusOr<Lease> PostgresLedger::Claim(const ClaimRequest& request) {
  // Checked first without a lock, so that a claim that is bound to fail ends nobody's backend.
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, Read());
  RETURN_IF_ERROR(CheckClaim(state, request));
  ASSIGN_OR_RETURN(const bool exist, state ? true : TablesExist());
  if (!exist) RETURN_IF_ERROR(CreateTables());

  absl::StatusOr<Lease> lease;
  RETURN_IF_ERROR(
      PastBlockers({values::Topics(request.partitions), values::Indexes(request.partitions)}, [&] {
        lease = TryClaim(request);
        return lease.status();
      }));
  return lease;
}

absl::StatusOr<Lease> PostgresLedger::TryClaim(const ClaimRequest& request) {
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  const Params claimed = {name_, values::Topics(request.partitions),
                          values::Indexes(request.partitions)};
  QueueClaimLock();
  db_.Queue(transaction_.LedgerSettings());
  // A locking read waits out a commit that is still in doubt.
  db_.Queue(Sql(R"(
    SELECT FROM {schema}.partitions
    WHERE ledger = $1 AND (topic, partition) IN (SELECT * FROM unnest($2::text[], $3::int8[]))
    ORDER BY topic, partition FOR UPDATE)"),
            claimed);
  ASSIGN_OR_RETURN(std::optional<LedgerState> state, ReadRows());
  RETURN_IF_ERROR(CheckClaim(state, request));

  if (!state || request.forget_ids) {
    db_.Queue(Sql(R"(
      INSERT INTO {schema}.connectors (ledger, format, scope, id_hash) VALUES ($1, $2, $3, $4)
      ON CONFLICT (ledger) DO UPDATE SET scope = $3, id_hash = $4)"),
              {name_, IntParam(kLedgerFormat), TextParam(request.recipe.scope),
               TextParam(request.recipe.id_hash)});
    db_.Queue(Sql("DELETE FROM {schema}.chunks WHERE ledger = $1"), {name_});
  }
  if (!state) QueueMissing(*request.first_start);
  QueueMissing(request.partitions);
  db_.Queue(
      Sql(R"(
    UPDATE {schema}.partitions SET owner = $4, token = $5
    WHERE ledger = $1 AND (topic, partition) IN (SELECT * FROM unnest($2::text[], $3::int8[])))"),
      {claimed[0], claimed[1], claimed[2], TextParam(request.owner), TextParam(request.token)});
  ASSIGN_OR_RETURN(state, ReadRows());
  RETURN_IF_ERROR(transaction_.Commit(durability_));

  Lease lease = {request.token};
  for (const Position& wanted : request.partitions)
    lease.positions.push_back(state->Find(wanted.partition)->position);
  return lease;
}

void PostgresLedger::QueueMissing(absl::Span<const Position> positions) {
  db_.Queue(Sql(R"(
    INSERT INTO {schema}.partitions (ledger, {position_columns})
    SELECT $1, * FROM {positions} ON CONFLICT DO NOTHING)"),
            values::PositionParams(name_, positions));
}

absl::Status PostgresLedger::Write(const Lease& lease, const LedgerUpdate& update) {
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  for (const std::string& statement : BeginStatements(lease, update.StartingPositions()))
    db_.Queue(statement);
  return OrFenced(Commit(update));
}

// The sink's statements would inherit settings for the planner, so this has no join to misplan.
std::string PostgresLedger::HeldRows(const Lease& lease, absl::Span<const Position> from) const {
  std::set<std::string> topics;
  std::set<int32_t> indexes;
  std::vector<std::string> places;
  for (const Position& position : from) {
    const auto& [topic, index] = position.partition;
    topics.insert(topic);
    indexes.insert(index);
    places.push_back(absl::StrCat(topic, ":", index, ":", std::to_underlying(position.next)));
  }
  return absl::Substitute(
      R"(SELECT FROM $0.partitions
         WHERE ledger = $1 AND topic = ANY($2) AND partition = ANY('{$3}'::int4[])
           AND concat_ws(':', topic, partition, next_offset) = ANY($4) AND token = $5)",
      postgres::QuoteName(config_.prefix), postgres::QuoteText(config_.name),
      postgres::TextArray(std::vector(topics.begin(), topics.end())), absl::StrJoin(indexes, ","),
      postgres::TextArray(places), postgres::QuoteText(lease.token));
}

std::vector<std::string> PostgresLedger::BeginStatements(const Lease& lease,
                                                         absl::Span<const Position> from) const {
  std::vector<std::string> statements = transaction_.BeginStatements();
  statements.push_back(absl::Substitute(R"(
    SELECT CASE WHEN count(*) = $0 THEN extract(epoch FROM clock_timestamp() - statement_timestamp())
                ELSE concat('$1', count(*), ' of $0 positions')::int END::text
    FROM ($2 ORDER BY topic, partition FOR UPDATE) held)",
                                        from.size(), kFencedText, HeldRows(lease, from)));
  return statements;
}

absl::Status PostgresLedger::OrFenced(const absl::Status& status) const {
  const bool is_fenced = !status.ok() && db_.last_error().message.contains(kFencedText);
  return is_fenced ? Fenced("the ledger has another owner or position") : status;
}

// It is asked every second, so it takes one round trip unless something is amiss.
absl::Status PostgresLedger::Verify(const Lease& lease) {
  db_.Queue(transaction_.LedgerSettings());
  const absl::StatusOr<Result> held =
      db_.Run(absl::Substitute("$0 AND (SELECT format FROM $1.connectors WHERE ledger = $$1) <= $2",
                               HeldRows(lease, lease.positions),
                               postgres::QuoteName(config_.prefix), kLedgerFormat),
              {name_});
  if (held.ok() && std::cmp_equal(held->rows(), lease.positions.size())) return absl::OkStatus();
  if (OutcomeOf(held.status()) == Outcome::kUnavailable) return held.status();
  return Ledger::Verify(lease);
}

absl::Status PostgresLedger::Commit(const LedgerUpdate& update) {
  std::vector<Position> to;
  to.reserve(update.moves.size());
  for (const LedgerUpdate::Move& move : update.moves) to.push_back(move.to);
  db_.Queue(transaction_.LedgerSettings());
  db_.Queue(Sql(R"(
    UPDATE {schema}.partitions p
    SET ({position_columns}) = ROW(m.*)
    FROM {positions} m({position_columns})
    WHERE ledger = $1 AND p.topic = m.topic AND p.partition = m.partition
      AND p.topic = ANY($2::text[]) AND p.partition = ANY($3::int8[]::int4[]))"),
            values::PositionParams(name_, to));
  QueueChunks(update);
  if (!update.letters.empty()) QueueLetters(update.letters);
  for (const LetterRef& letter : update.dropped_letters) {
    db_.Queue(Sql(R"(
      DELETE FROM {schema}.dead_letters
      WHERE ledger = $1 AND (topic, partition, record_offset, topic_id) = ($2, $3, $4, $5))"),
              values::LetterParams(name_, letter));
  }
  const absl::Status status = transaction_.Commit(durability_);
  // Nothing here is a single record's fault.
  return IsBadData(status) ? NeedsOperator("the commit was refused: ", status.message()) : status;
}

void PostgresLedger::QueueChunks(const LedgerUpdate& update) {
  if (!update.dropped_chunks.empty()) {
    db_.Queue(Sql("DELETE FROM {schema}.chunks WHERE ledger = $1 AND id = ANY($2::int8[])"),
              {name_, values::Ids(update.dropped_chunks)});
  }
  const std::string insert = Sql(R"(
    INSERT INTO {schema}.chunks (ledger, id, topic, partition, committed_ms, entries)
    VALUES ($1, $2, $3, $4, $5, $6))");
  for (const auto& [ref, packed] : update.new_chunks) {
    db_.Queue(insert, {name_, IntParam(std::to_underlying(ref.id)), TextParam(ref.partition.topic),
                       IntParam(ref.partition.index), IntParam(ref.committed_ms),
                       values::BytesParam(packed)});
  }
}

void PostgresLedger::QueueLetters(absl::Span<const DeadLetter> letters) {
  // A record that is read again after a reset may be rejected again.
  const std::string insert = Sql(R"(
    INSERT INTO {schema}.dead_letters (ledger, topic, partition, record_offset, topic_id,
      timestamp_ms, key, value, headers, fingerprint, reason, rejected_ms)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
    ON CONFLICT (ledger, topic, partition, record_offset, topic_id) DO UPDATE
    SET (timestamp_ms, key, value, headers, fingerprint, reason, rejected_ms) = ($6, $7, $8, $9, $10, $11, $12))");
  for (const DeadLetter& letter : letters) {
    db_.Queue(insert,
              {name_, TextParam(letter.partition.topic), IntParam(letter.partition.index),
               IntParam(std::to_underlying(letter.offset)), TextParam(letter.topic_id),
               IntParam(letter.timestamp_ms), values::BytesParam(letter.key),
               values::BytesParam(letter.value), values::BytesParam(letter.packed_headers),
               values::BytesParam(letter.fingerprint.transform(
                   [](const Fingerprint& f) { return std::string(f.view()); })),
               TextParam(db_.stores_utf8() ? letter.reason : values::AsAscii(letter.reason)),
               IntParam(letter.rejected_ms)});
  }
}

}  // namespace oncesink
