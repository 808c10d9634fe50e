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
  absl::StatusOr<int64_t> CountDeadLetters() override;
  absl::Status Verify(const Lease& lease) override;
  absl::StatusOr<Lease> Claim(const ClaimRequest& request) override;
  absl::Status Write(const Lease& lease, const LedgerUpdate& update) override;
  absl::Status Delete() override;
  std::optional<std::string> WarnOfAge() override;

  // Checks whether this role can use the tables, or make them.
  absl::Status CheckAccess();

  // These are the two halves of Write, with room for a sink's own statements between them. The
  // caller runs the first half, and rolls back after a failure.
  //
  // Its last statement locks the partitions, so a successor knows whom it waits for. For a stale
  // owner it fails, so nothing that follows is run. Otherwise it returns how many seconds it took,
  // as text.
  std::vector<std::string> BeginStatements(const Lease& lease,
                                           absl::Span<const Position> from) const;
  // Returns Fenced in place of the failure of that statement.
  absl::Status OrFenced(const absl::Status& status) const;
  absl::Status Commit(const LedgerUpdate& update);

 private:
  std::string Sql(std::string_view text) const;
  absl::StatusOr<postgres::Result> Query(std::string_view text, const postgres::Params& params);
  std::string HeldRows(const Lease& lease, absl::Span<const Position> from) const;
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
  void QueueLetters(absl::Span<const DeadLetter> letters);
  absl::Status NeedsSetup(std::string_view problem) const;

  postgres::Connection& db_;
  const LedgerConfig config_;
  const postgres::Param name_;
  const Durability durability_;
  PostgresTransaction transaction_;
  PostgresTakeover takeover_;
};

}  // namespace oncesink
