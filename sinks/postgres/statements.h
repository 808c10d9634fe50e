#pragma once

#include <vector>

#include "absl/types/span.h"
#include "clients/postgres/connection.h"
#include "sinks/postgres/row.h"

namespace oncesink::postgres_sink {

// Rows of one shape, and the one of its statements that they go by.
struct Statement {
  const std::string* sql = nullptr;
  std::vector<const Row*> rows;
  const CopyPlan* copy = nullptr;  // If it is set, they go by that, and their shapes may differ.
};

// Groups rows into few statements that, run in order, have the effect of the rows one by one.
// Nothing is merged away, so each row still meets every constraint.
std::vector<Statement> GroupIntoStatements(absl::Span<const Row* const> rows, const Cells& cells);

enum class Parents { kMayHaveExisted, kWereCopied };
// Does the same for the child rows of parents that have distinct keys. GroupIntoStatements includes
// them.
std::vector<Statement> GroupChildRows(absl::Span<const Row* const> parents, Parents state);

void QueueStatement(const Statement& statement, const Cells& cells, postgres::Connection& db);

// Returns the rows that found nothing to change, where that is an error: one a record, in order.
// `results` are those of the statements.
std::vector<const Row*> FindIdleRows(absl::Span<const Statement> statements,
                                     absl::Span<const postgres::Result> results);

}  // namespace oncesink::postgres_sink
