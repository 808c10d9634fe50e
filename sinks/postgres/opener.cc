#include "sinks/postgres/opener.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "sinks/postgres/writer.h"

namespace oncesink::postgres_sink {
namespace {

// The ledger's whole work in a commit is about twice the fence's, and should take a tenth of the
// time.
constexpr int kRestPerFence = 20;
constexpr absl::Duration kUsualFence = absl::Milliseconds(1);

// Each of a lease's open transactions holds an advisory lock of this key and its turn, by which the
// others find it. Behind a pooler they could not know its process.
int32_t TurnsKey(const Batch& batch) {
  return static_cast<int32_t>(static_cast<uint64_t>(AdvisoryLockKey(batch.lease.token)) >> 33);
}

}  // namespace

absl::StatusOr<Definitions> Opener::Open(const Batch& batch, absl::Span<const Position> from,
                                         const Definitions& definitions, const std::string& copy) {
  std::vector<std::string> statements = ledger_.BeginStatements(batch.lease, from);
  if (batch.turn) {
    statements.insert(statements.end() - 1,
                      absl::Substitute("SELECT pg_advisory_xact_lock_shared($0, $1)",
                                       TurnsKey(batch), *batch.turn));
  }
  const size_t fence = statements.size() - 1;
  // An error at COMMIT could not be traced to its record.
  statements.emplace_back("SET CONSTRAINTS ALL IMMEDIATE");
  // Or a null in an array would become the word.
  statements.emplace_back("SET LOCAL array_nulls = on");
  std::vector<TableName> tables;
  bool has_statements = false;
  for (const auto& [route, definition] : definitions) {
    for (const Table* table : definition->tables()) tables.push_back(table->name);
    has_statements |= !definition->table;
  }
  if (!tables.empty()) {
    statements.push_back(Catalog::PinStatement(tables));
    statements.push_back(Catalog::SignaturesStatement(tables));
  }

  const bool begins_copy = !copy.empty() && !has_statements;
  const absl::StatusOr<std::vector<postgres::Result>> results =
      begins_copy ? RunBeforeCopy(statements, copy) : RunWithQuestions(statements, definitions);
  RETURN_IF_ERROR(ledger_.OrFenced(results.status()));
  double& seconds = fence_seconds_[fences_++ % fence_seconds_.size()];
  if (!absl::SimpleAtod((*results)[fence].Bytes(0, 0), &seconds)) seconds = 0;

  Definitions unchanged;
  const postgres::Result& signatures = (*results)[statements.size() - 1];
  int row = 0;
  auto answers = absl::MakeConstSpan(*results).subspan(statements.size());
  for (const auto& [route, definition] : definitions) {
    if (definition->table) {
      bool is_same = true;
      for (const Table* table : definition->tables())
        is_same &= table->signature == signatures.Bytes(row++, 0);
      if (is_same) unchanged[route] = definition;
    } else {
      if (definition->statement->AreAsIn(answers)) unchanged[route] = definition;
      answers.remove_prefix(StatementTypes::kQuestions);
    }
  }
  return unchanged;
}

absl::StatusOr<std::vector<postgres::Result>> Opener::RunBeforeCopy(
    absl::Span<const std::string> statements, const std::string& copy) {
  std::vector<postgres::Result> results;
  // pg_stat_activity shows only the start of a script.
  absl::Status status = db_.BeginCopy(
      absl::StrCat("/* COPY */ ", absl::StrJoin(statements, ";"), ";", copy), &results);
  if (status.ok()) return results;
  if (results.size() <= statements.size() || OutcomeOf(status) == Outcome::kUnavailable)
    return status;
  // Only the COPY has failed, as it does if one of its columns has been dropped.
  db_.Queue(Writer::kUndo);
  RETURN_IF_ERROR(db_.Run(Writer::kKeep).status());
  return results;
}

absl::StatusOr<std::vector<postgres::Result>> Opener::RunWithQuestions(
    absl::Span<const std::string> statements, const Definitions& definitions) {
  for (const std::string& statement : statements) db_.Queue(statement);
  for (const auto& [route, definition] : definitions) {
    if (definition->statement) StatementTypes::QueueQuestions(*route.config, db_);
  }
  absl::StatusOr<std::vector<postgres::Result>> results = db_.Flush();
  if (results.ok() || db_.last_error().statement < statements.size()) return results;
  size_t failed = (db_.last_error().statement - statements.size()) / StatementTypes::kQuestions;
  for (const auto& [route, definition] : definitions) {
    if (definition->statement && failed-- == 0)
      return ExplainDescribing(*route.config, results.status(), db_.last_error());
  }
  return results;
}

// An earlier batch may also wait for somebody else, who waits for this one.
absl::StatusOr<bool> Opener::IsInTheWay(const Batch& batch) {
  ASSIGN_OR_RETURN(
      const postgres::Result found,
      db_.Run(R"(
    WITH RECURSIVE blockers(pid) AS (
      SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks
      WHERE locktype = 'advisory' AND objsubid = 2 AND classid = $1 AND objid < $2
      UNION SELECT unnest(pg_blocking_pids(pid)) FROM blockers)
    SELECT FROM blockers WHERE pid = pg_backend_pid())",
              {postgres::IntParam(TurnsKey(batch)), postgres::IntParam(batch.turn.value_or(0))}));
  return found.rows() > 0;
}

// One slow fence may only have waited for a processor.
absl::Duration Opener::rest() const {
  const absl::Duration fence = absl::Seconds(std::ranges::min(fence_seconds_));
  return kRestPerFence * std::max(fence - kUsualFence, absl::ZeroDuration());
}

}  // namespace oncesink::postgres_sink
