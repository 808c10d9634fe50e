#pragma once

#include <map>
#include <string>

#include "base/clock.h"
#include "clients/postgres/connection.h"
#include "idempotency/ledger/ledger.h"
#include "idempotency/ledger/postgres_transaction.h"

namespace oncesink {

// Ends the backends that frozen workers leave behind, since no timeout frees a lock that is held in
// the middle of a COPY. It ends only one that is in a transaction of this ledger, and in the way.
// That is judged by what it holds now: behind a pooler, a remembered process ID may be serving
// someone else.
class PostgresTakeover {
 public:
  // Two arrays of one length, or two NULLs for all of the ledger's partitions.
  struct Partitions {
    postgres::Param topics;
    postgres::Param indexes;
  };

  // While one exists, a long wait on the connection is looked into over a second one. A backend is
  // ended if it blocks this ledger's work on any table, and its worker has gone silent.
  class Watch {
   public:
    explicit Watch(PostgresTakeover& takeover);
    ~Watch();
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

   private:
    postgres::Connection& db_;
  };

  PostgresTakeover(postgres::Connection& db, const LedgerConfig& config);

  // A claim that has waited in vain calls this. Ends a commit that has kept the partitions locked
  // for too long, and another claim whose worker has gone silent. It takes no second connection,
  // because frozen workers and waiting claims may fill a pooler.
  absl::Status EndHolders(const Partitions& partitions);

 private:
  absl::Status EndSilentBlockers();

  postgres::Connection& db_;
  const std::string ledger_;
  const std::string partitions_table_;
  PostgresTransaction transaction_;
  SystemClock clock_;
  // When each blocker was first seen as far as it is now, by its process ID and progress.
  std::map<std::string, absl::Duration> first_seen_;
};

}  // namespace oncesink
