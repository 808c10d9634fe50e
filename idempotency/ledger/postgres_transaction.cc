#include "idempotency/ledger/postgres_transaction.h"

#include <algorithm>

#include "absl/strings/substitute.h"
#include "base/bytes.h"
#include "base/hash.h"

namespace oncesink {

int64_t AdvisoryLockKey(std::string_view name) {
  return LoadBigEndian<int64_t>(StableHash(name).data());
}

PostgresTransaction::PostgresTransaction(postgres::Connection& db, const LedgerConfig& config)
    : db_(db),
      tag_(absl::StrCat("oncesink ", config.name.substr(0, 36), " ",
                        ShortHash(config.prefix + "/" + config.name))) {}

std::vector<std::string> PostgresTransaction::BeginStatements() const {
  // Under exit_on_error, a bad record would end the connection, and pass for an outage.
  return {"BEGIN ISOLATION LEVEL READ COMMITTED",
          absl::Substitute(R"(SELECT set_config('application_name', $0, true),
                                     set_config('idle_in_transaction_session_timeout', '$1', true),
                                     set_config('exit_on_error', 'off', true))",
                           postgres::QuoteText(tag_),
                           absl::ToInt64Milliseconds(db_.timeout() + kPostgresGrace))};
}

void PostgresTransaction::QueueBegin() {
  for (const std::string& statement : BeginStatements()) db_.Queue(statement);
}

// The setting counts as it is at COMMIT, so no trigger sees this, and none can undo it.
absl::Status PostgresTransaction::Commit(Durability durability) {
  db_.Queue(durability == Durability::kOnDisk
                ? "SELECT set_config('synchronous_commit', 'local', true) "
                  "WHERE current_setting('synchronous_commit') = 'off'"
                : "SELECT set_config('synchronous_commit', 'on', true) "
                  "WHERE current_setting('synchronous_commit') <> 'remote_apply'");
  return db_.Commit();
}

// A smaller batch does not shorten the ledger's work, so a low limit would stop it for good.
// Postgres has transaction_timeout from version 17.
std::string PostgresTransaction::OwnTimeouts() const {
  return absl::Substitute(R"(
    SELECT set_config('statement_timeout', '$0', true),
           CASE WHEN current_setting('transaction_timeout', true) <> '0'
                THEN set_config('transaction_timeout', '0', true) END)",
                          absl::ToInt64Milliseconds(db_.timeout() + kPostgresGrace));
}

// A ledger can grow from nothing within seconds. The planner still expects one row, and would sort
// all dead letters for each page, or compare each partition with each other one. This leaves it
// the primary key, and joins that take one pass.
std::string PostgresTransaction::LedgerSettings() const {
  return absl::StrCat(OwnTimeouts(), R"(,
           set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
           set_config('enable_indexscan', 'on', true), set_config('enable_nestloop', 'off', true),
           set_config('jit', 'off', true))");
}

std::string PostgresTransaction::ShortLockWait() const {
  return absl::StrCat("SET LOCAL lock_timeout = ",
                      absl::ToInt64Milliseconds(std::min(kPostgresGrace, db_.timeout() / 2)));
}

}  // namespace oncesink
