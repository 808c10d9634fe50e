#include "sinks/postgres/recheck.h"

#include "sinks/postgres/statements.h"

namespace oncesink::postgres_sink {

absl::Status RecheckRefusals(postgres::Connection& db, EncodedRows& rows) {
  constexpr const char* kUndoRecheck = "ROLLBACK TO recheck";
  std::vector<std::vector<Statement>> tries;
  for (const Row* row : rows.refused()) tries.push_back(GroupIntoStatements({row}, rows.cells()));
  if (tries.empty()) return absl::OkStatus();

  db.Queue("SAVEPOINT recheck");
  db.EndPart();
  for (const std::vector<Statement>& statements : tries) {
    db.Queue(kUndoRecheck);
    for (const Statement& statement : statements) QueueStatement(statement, rows.cells(), db);
    db.EndPart();
  }
  size_t parts = 0;
  bool has_passed = false;
  RETURN_IF_ERROR(db.FlushParts([&](const postgres::Connection::Part& part) {
    if (parts++ == 0) return part.status;
    if (!part.status.ok()) return IsBadData(part.status) ? absl::OkStatus() : part.status;
    has_passed |=
        FindIdleRows(tries[parts - 2], absl::MakeConstSpan(part.results).subspan(1)).empty();
    return absl::OkStatus();
  }));
  if (has_passed) return Contended("an earlier batch has brought what a refused row lacked");
  db.Queue(kUndoRecheck);
  db.Queue("RELEASE recheck");
  return absl::OkStatus();
}

}  // namespace oncesink::postgres_sink
