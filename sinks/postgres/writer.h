#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "clients/postgres/connection.h"
#include "sinks/postgres/encoded_rows.h"
#include "sinks/postgres/statements.h"

namespace oncesink::postgres_sink {

// Applies one batch inside the open transaction. It tries long stretches under a savepoint, and
// narrows a stretch that fails down to its bad row. A record is rejected only when it has failed
// alone, after every record before it, or for what it holds itself. So the result is that of
// applying them one by one.
class Writer {
 public:
  Writer(postgres::Connection& db, EncodedRows& rows);

  // Adds the records that the server refuses to the rows' verdicts.
  absl::Status Write();

 private:
  // How a stretch went.
  struct Attempt {
    size_t end = 0;
    size_t rows = 0;
    absl::Status status;
    std::optional<size_t> suspect;  // The record that the server seemed to object to.
    bool proven = false;            // The suspect would fail alone too.
    bool conflict = false;          // A COPY met an existing key, which is no error in an upsert.
  };

  size_t StretchEnd();
  absl::Status Learn(const Attempt& attempt);
  absl::Status Reject(size_t i, std::string_view reason);

  Attempt Try(size_t end);
  const Row* CopyStart(size_t end);
  Attempt Copy(const Row& first, size_t end);
  void AppendTuple(const Row& row, const CopyPlan& plan);
  Attempt RunStatements(size_t end);
  void Queue(const Statement& statement);
  void HandleNoRows(absl::Span<const Statement> statements,
                    absl::Span<const postgres::Result> results, Attempt& attempt);
  std::vector<std::string> SavepointCommands();

  postgres::Connection& db_;
  EncodedRows& rows_;
  Verdicts& verdicts_;
  const Cells& cells_;
  std::string copy_data_;

  enum class Savepoint { kNone, kToKeep, kToUndo };
  Savepoint savepoint_ = Savepoint::kNone;

  size_t at_ = 0;  // Everything before this is applied.
  size_t stride_;
  size_t last_reject_ = 0;
  size_t bad_before_ = 0;  // If past `at_`, a bad row lies in between.
  std::set<size_t> suspects_;
};

}  // namespace oncesink::postgres_sink
