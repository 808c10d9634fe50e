#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "clients/postgres/connection.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink {

// How long a worker that is in the way gets to finish, before its backend is ended.
inline constexpr absl::Duration kPostgresGrace = absl::Seconds(3);

// The least that a commit waits for. A stronger synchronous_commit stays as it is.
enum class Durability {
  kOnDisk,
  kOnStandbys,  // On the synchronous ones too, if there are any.
};

int64_t AdvisoryLockKey(std::string_view name);

// Begins and commits one ledger's transactions, whatever is set on the role or the database.
// Every setting ends with its transaction, so none reaches another client of a pooler.
class PostgresTransaction {
 public:
  PostgresTransaction(postgres::Connection& db, const LedgerConfig& config);

  // A user's statements and triggers may follow. They keep the role's timeouts and plans.
  std::vector<std::string> BeginStatements() const;
  void QueueBegin();
  absl::Status Commit(Durability durability);

  // These return a statement. No statement of a user's may follow it in the transaction.

  // Puts our timeout in place of the role's.
  std::string OwnTimeouts() const;
  // Does that too, and keeps the plans for the ledger's tables from resting on statistics.
  std::string LedgerSettings() const;
  // Makes a wait for a lock end with the server's error, before our timeout drops the connection.
  std::string ShortLockWait() const;

  // Workers of every version find each other by these two, so they must never change.

  // Returns the transactions' application_name.
  const std::string& tag() const { return tag_; }
  // Returns the advisory lock under which claims take turns.
  int64_t claim_lock() const { return AdvisoryLockKey(tag_); }

 private:
  postgres::Connection& db_;
  const std::string tag_;
};

}  // namespace oncesink
