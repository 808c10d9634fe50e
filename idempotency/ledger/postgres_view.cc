#include "idempotency/ledger/postgres_view.h"

#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "idempotency/ledger/postgres_values.h"

namespace oncesink {

using postgres::QuoteText;
using postgres::Rows;

PostgresLedgerView::PostgresLedgerView(postgres::Snapshot& snapshot, const LedgerConfig& config)
    : snapshot_(snapshot), config_(config) {}

absl::Status PostgresLedgerView::Select(std::string_view columns, std::string_view table,
                                        std::string_view rest, VisitRow visit) {
  return snapshot_.Query(
      absl::Substitute("SELECT $0 FROM $1.$2 WHERE ledger = $3 $4", columns,
                       postgres::QuoteName(config_.prefix), table, QuoteText(config_.name), rest),
      [&](const Rows& rows) -> absl::Status {
        for (int i = 0; i < rows.rows(); ++i) RETURN_IF_ERROR(visit(rows, i));
        return absl::OkStatus();
      });
}

absl::StatusOr<std::optional<LedgerState>> PostgresLedgerView::Read() {
  bool exists = false;
  RETURN_IF_ERROR(snapshot_.Query(
      absl::StrCat("SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
                   "WHERE relname = 'connectors' AND nspname = ",
                   QuoteText(config_.prefix)),
      [&](const Rows& rows) {
        exists = rows.rows() > 0;
        return absl::OkStatus();
      }));
  std::optional<LedgerState> state;
  if (!exists) return state;
  RETURN_IF_ERROR(Select("format, scope, id_hash", "connectors", "", [&](const Rows& rows, int i) {
    state = LedgerState{.recipe = {rows.String(i, 1), rows.String(i, 2)}};
    return CheckFormat(rows.Int(i, 0));
  }));
  if (!state) return state;
  RETURN_IF_ERROR(Select(postgres_values::PositionColumns() + ", owner, token", "partitions",
                         "ORDER BY topic, partition", [&](const Rows& rows, int i) -> absl::Status {
                           ASSIGN_OR_RETURN(state->partitions.emplace_back(),
                                            postgres_values::OwnershipAt(rows, i));
                           return absl::OkStatus();
                         }));
  return state;
}

absl::StatusOr<std::vector<ChunkRef>> PostgresLedgerView::ListChunks(
    absl::Span<const Partition> partitions) {
  const std::set<Partition> wanted(partitions.begin(), partitions.end());
  std::vector<ChunkRef> chunks;
  RETURN_IF_ERROR(
      Select("topic, partition, id, committed_ms", "chunks", "", [&](const Rows& rows, int i) {
        if (ChunkRef chunk = postgres_values::ChunkAt(rows, i); wanted.contains(chunk.partition))
          chunks.push_back(std::move(chunk));
        return absl::OkStatus();
      }));
  return chunks;
}

absl::StatusOr<std::vector<Chunk>> PostgresLedgerView::LoadChunks(
    absl::Span<const ChunkRef> chunks) {
  const std::string ids = absl::StrJoin(
      chunks, ",", [](std::string* out, const ChunkRef& chunk) { absl::StrAppend(out, chunk.id); });
  std::vector<Chunk> loaded;
  RETURN_IF_ERROR(Select("topic, partition, id, committed_ms, entries", "chunks",
                         absl::StrCat("AND id = ANY('{", ids, "}'::int8[])"),
                         [&](const Rows& rows, int i) {
                           loaded.push_back({postgres_values::ChunkAt(rows, i), rows.String(i, 4)});
                           return absl::OkStatus();
                         }));
  return loaded;
}

absl::Status PostgresLedgerView::ScanDeadLetters(const LetterRef& first, LetterVisitor visit) {
  constexpr std::string_view kOrder = "topic, partition, record_offset, topic_id";
  bool goes_on = true;
  return Select(
      absl::StrCat(kOrder, ", timestamp_ms, key, value, headers, fingerprint, reason, rejected_ms"),
      "dead_letters",
      absl::Substitute("AND ($0) >= ($1, $2, $3, $4) ORDER BY $0", kOrder,
                       QuoteText(first.partition.topic), first.partition.index,
                       std::to_underlying(first.offset), QuoteText(first.topic_id)),
      [&](const Rows& rows, int i) -> absl::Status {
        const DeadLetter letter = postgres_values::LetterAt(rows, i);
        ASSIGN_OR_RETURN(goes_on, goes_on ? visit(letter) : false);
        return absl::OkStatus();
      });
}

}  // namespace oncesink
