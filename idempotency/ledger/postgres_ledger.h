#pragma once

#include <string>
#include <string_view>

#include "clients/postgres/connection.h"
#include "idempotency/ledger/ledger.h"
#include "idempotency/ledger/postgres_takeover.h"
#include "idempotency/ledger/postgres_transaction.h"

namespace oncesink {

// The ledger as four tables in one schema.
class PostgresLedger final : public Ledger {
 public:
  PostgresLedger(postgres::Connection& db, LedgerConfig config, Durability durability);

  absl::StatusOr<std::optional<LedgerState>> Read() override;
  absl::StatusOr<std::vector<ChunkRef>> ListChunks(absl::Span<const Partition> partitions) override;
  absl::StatusOr<std::vector<Chunk>> LoadChunks(absl::Span<const ChunkRef> chunks) override;
  absl::Status ScanDeadLetters(const LetterRef& first, LetterVisitor visit) override;
  absl::StatusOr<Lease> Claim(const ClaimRequest& request) override;
  absl::Status Write(const Lease& lease, const LedgerUpdate& update) override;
  absl::Status Delete() override;

  // Checks whether this role can use the tables, or make them.
  absl::Status CheckAccess();

  // These are the two halves of Write, with room for a sink's own statements between them. Begin
  // locks the partitions first, so a stale owner writes nothing, and a successor knows whom it
  // waits for. The caller rolls back after a failure.
  absl::Status Begin(const Lease& lease, absl::Span<const Position> from);
  absl::Status Commit(const LedgerUpdate& update);

 private:
  std::string Sql(std::string_view text) const;
  absl::StatusOr<postgres::Result> Query(std::string_view text, const postgres::Params& params);
  absl::StatusOr<bool> TablesExist();
  absl::Status CreateTables();
  absl::StatusOr<std::optional<LedgerState>> ReadRows();
  absl::StatusOr<Lease> TryClaim(const ClaimRequest& request);
  absl::Status TryDelete();
  void QueueClaimLock();
  absl::Status PastBlockers(const PostgresTakeover::Partitions& partitions,
                            absl::FunctionRef<absl::Status()> attempt);
  void QueueMissing(absl::Span<const Position> positions);
  void QueueChunks(const LedgerUpdate& update);
  void QueueLetter(const DeadLetter& letter);
  absl::Status NeedsSetup(std::string_view problem) const;

  postgres::Connection& db_;
  const LedgerConfig config_;
  const postgres::Param name_;
  const Durability durability_;
  PostgresTransaction transaction_;
  PostgresTakeover takeover_;
};

}  // namespace oncesink
