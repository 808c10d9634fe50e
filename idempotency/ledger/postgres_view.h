#pragma once

#include "clients/postgres/snapshot.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink {

// A ledger in Postgres, as one snapshot has it.
class PostgresLedgerView final : public LedgerView {
 public:
  PostgresLedgerView(postgres::Snapshot& snapshot, const LedgerConfig& config);

  absl::StatusOr<std::optional<LedgerState>> Read() override;
  absl::StatusOr<std::vector<ChunkRef>> ListChunks(absl::Span<const Partition> partitions) override;
  absl::StatusOr<std::vector<Chunk>> LoadChunks(absl::Span<const ChunkRef> chunks) override;
  absl::Status ScanDeadLetters(const LetterRef& first, LetterVisitor visit) override;

 private:
  using VisitRow = absl::FunctionRef<absl::Status(const postgres::Rows& rows, int row)>;

  // `rest` follows the condition on the ledger's name.
  absl::Status Select(std::string_view columns, std::string_view table, std::string_view rest,
                      VisitRow visit);

  postgres::Snapshot& snapshot_;
  const LedgerConfig config_;
};

}  // namespace oncesink
