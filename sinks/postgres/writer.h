#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clients/postgres/connection.h"
#include "sinks/postgres/encoded_rows.h"
#include "sinks/postgres/sifter.h"

namespace oncesink::postgres_sink {

// Applies one batch inside the open transaction. It tries long stretches under a savepoint, and
// leaves one that fails to the Sifter. A record is rejected only when it has failed alone, after
// every record that it may depend on, or for what it holds itself. So the result is that of
// applying them one by one.
class Writer {
 public:
  // These end a stretch.
  static constexpr const char* kKeep = "RELEASE stretch";
  static constexpr const char* kUndo = "ROLLBACK TO stretch";

  Writer(postgres::Connection& db, EncodedRows& rows);

  // Returns the script that begins the first stretch if that is a COPY, and otherwise nothing. The
  // caller may run it beforehand, which saves a round trip.
  std::string FirstCopy();
  // Adds the records that the server refuses to the rows' verdicts. Its last statements stay
  // queued.
  absl::Status Write();

 private:
  // How a stretch went.
  struct Attempt {
    size_t end = 0;
    size_t rows = 0;
    absl::Status status;
    const Row* refused = nullptr;  // It has failed alone, or would.
    bool conflict = false;         // A COPY met an existing key, which is no error in an upsert.
  };

  bool is_near() const;
  bool ExpectsRefusals();
  void NoteNamedRefusals();
  size_t StretchEnd() const;
  absl::Status Learn(const Attempt& attempt);
  absl::Status Reject(const Row& row, const absl::Status& cause);
  absl::Status Sift(size_t end);

  const Row* CopyStart(size_t end);
  Attempt Copy(const Row& first, size_t end);
  absl::Status SendTuples(absl::Span<const Row* const> rows, const CopyPlan& plan);
  absl::Status WriteChildren(absl::Span<const Row* const> copied);
  void AppendTuple(const Row& row, const CopyPlan& plan);
  Attempt RunStatements(size_t end);
  std::vector<std::string> SavepointCommands() const;

  postgres::Connection& db_;
  EncodedRows& rows_;
  Verdicts& verdicts_;
  const Cells& cells_;
  std::optional<Sifter> sifter_;
  std::string copy_data_;

  enum class Savepoint { kNone, kToKeep, kToUndo };
  Savepoint savepoint_ = Savepoint::kNone;
  size_t at_ = 0;  // Everything before this is applied.
  size_t stride_;
  size_t last_reject_ = 0;  // If it is past `at_`, the rows up to it are known to be good.
};

}  // namespace oncesink::postgres_sink
