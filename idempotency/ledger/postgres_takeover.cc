#include "idempotency/ledger/postgres_takeover.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"

namespace oncesink {
namespace {

using postgres::IntParam;
using postgres::TextParam;

// A locked row's xmax is its holder's transaction ID, or the ID of a MultiXact that lists it. A
// worker of version 0.1.0 leaves the second kind. SQL cannot see which it is, so both are tried. If
// both lead to a backend, neither is ended until one of them has finished.
//
// A claim may be old only because it has waited for a frozen worker itself.
//
// `free` locks rows and `lockers` calls a volatile function, so Postgres inlines neither.
constexpr std::string_view kEndHolders = R"(
  WITH wanted AS (
    SELECT topic, partition, xmax AS locker FROM {partitions} WHERE ledger = $1
    AND ($2::text[] IS NULL OR (topic, partition) IN (SELECT * FROM unnest($2, $3::int8[])))),
  free AS (
    SELECT topic, partition FROM {partitions}
    WHERE ledger = $1 AND ((topic, partition) IN (SELECT topic, partition FROM wanted)) IS TRUE
    FOR UPDATE SKIP LOCKED),
  lockers AS (
    SELECT locker, locker || CASE
      WHEN mxid_age(locker) BETWEEN 1 AND (SELECT mxid_age(relminmxid) FROM pg_class WHERE oid = $7::regclass)
      THEN ARRAY(SELECT xid FROM pg_get_multixact_members(locker)) END AS readings
    FROM (SELECT DISTINCT locker FROM wanted WHERE (topic, partition) NOT IN (TABLE free)) locked),
  holders AS (
    SELECT min(pid) FROM lockers JOIN pg_stat_activity ON backend_xid = ANY(readings)
    GROUP BY locker HAVING count(*) = 1),
  claimants AS (
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND (classid::int8 << 32 | objid::int8) = $6)
  SELECT pg_terminate_backend(pid) FROM pg_stat_activity
  WHERE datname = current_database() AND application_name = $4 AND pid <> pg_backend_pid()
    AND CASE WHEN pid IN (TABLE claimants)
             THEN wait_event_type = 'Client' AND state_change < clock_timestamp() - $5::interval
             ELSE pid IN (TABLE holders) AND xact_start < clock_timestamp() - $5::interval END)";

// Returns how far each blocker that waits for its worker has come, and ends those listed in $2.
constexpr std::string_view kEndSilentBlockers = R"(
  WITH RECURSIVE ours AS (
    SELECT * FROM pg_stat_activity WHERE datname = current_database() AND application_name = $1),
  blockers(pid) AS (
    SELECT unnest(pg_blocking_pids(pid)) FROM ours WHERE wait_event_type = 'Lock'
    UNION SELECT unnest(pg_blocking_pids(pid)) FROM blockers)
  SELECT progress, CASE WHEN progress = ANY($2::text[]) THEN pg_terminate_backend(pid) END
  FROM ours JOIN blockers USING (pid) LEFT JOIN {copies} USING (pid),
       concat_ws(' ', pid, extract(epoch FROM state_change), bytes_processed) progress
  WHERE wait_event_type = 'Client')";

// Before Postgres 14 nothing shows how far a COPY has come, so a young statement counts as moving.
constexpr int kFirstWithCopyProgress = 14;
constexpr std::string_view kEveryCopyMoves = R"(
  (SELECT pid, clock_timestamp() AS bytes_processed FROM ours
   WHERE state = 'active' AND state_change > clock_timestamp() - interval '10 s') copies)";

}  // namespace

PostgresTakeover::Watch::Watch(PostgresTakeover& takeover) : db_(takeover.db_) {
  // If the look fails, the wait still ends with the connection's timeout.
  db_.OnSilence(std::min(kPostgresGrace, db_.timeout() / 2),
                [&takeover] { takeover.EndSilentBlockers().IgnoreError(); });
}

PostgresTakeover::Watch::~Watch() { db_.OnSilence({}, nullptr); }

PostgresTakeover::PostgresTakeover(postgres::Connection& db, const LedgerConfig& config)
    : db_(db),
      ledger_(config.name),
      partitions_table_(postgres::QuoteName(config.prefix) + ".partitions"),
      transaction_(db, config) {}

absl::Status PostgresTakeover::EndHolders(const Partitions& partitions) {
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  transaction_.QueueBegin();
  db_.Queue(transaction_.OwnTimeouts());
  db_.Queue(transaction_.ShortLockWait());
  db_.Queue(
      absl::StrReplaceAll(kEndHolders, {{"{partitions}", partitions_table_}}),
      {TextParam(ledger_), partitions.topics, partitions.indexes, TextParam(transaction_.tag()),
       TextParam(absl::StrCat(absl::ToInt64Milliseconds(kPostgresGrace), " ms")),
       IntParam(transaction_.claim_lock()), TextParam(partitions_table_)});
  return db_.Run("ROLLBACK").status();
}

absl::Status PostgresTakeover::EndSilentBlockers() {
  postgres::Array overdue(postgres::oid::kText);
  for (const auto& [progress, seen] : first_seen_) {
    if (clock_.Steady() - seen >= kPostgresGrace) overdue.Add(progress);
  }
  postgres::Settings settings = db_.settings();
  settings.timeout = std::min(settings.timeout, kPostgresGrace);
  postgres::Connection observer(std::move(settings));
  const bool shows_copies =
      db_.major_version().value_or(kFirstWithCopyProgress) >= kFirstWithCopyProgress;
  const std::string sql = absl::StrReplaceAll(
      kEndSilentBlockers, {{"{copies}", shows_copies ? "pg_stat_progress_copy" : kEveryCopyMoves}});
  observer.Queue(transaction_.OwnTimeouts());
  ASSIGN_OR_RETURN(const postgres::Result blockers,
                   observer.Run(sql, {TextParam(transaction_.tag()), std::move(overdue).Finish()}));

  std::map<std::string, absl::Duration> still_there;
  for (int i = 0; i < blockers.rows(); ++i) {
    const auto known = first_seen_.find(blockers.String(i, 0));
    still_there[blockers.String(i, 0)] =
        known != first_seen_.end() ? known->second : clock_.Steady();
  }
  first_seen_ = std::move(still_there);
  return absl::OkStatus();
}

}  // namespace oncesink
