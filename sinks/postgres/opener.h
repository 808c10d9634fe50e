#pragma once

#include <array>
#include <string>

#include "idempotency/ledger/postgres_ledger.h"
#include "sinks/batch.h"
#include "sinks/postgres/definition.h"

namespace oncesink::postgres_sink {

// Opens a batch's transaction in one round trip. One thread at a time uses it.
class Opener {
 public:
  Opener(postgres::Connection& db, const PostgresLedger& ledger) : db_(db), ledger_(ledger) {}

  // Begins, checks the fence on `from`, and pins the definitions. Returns those that are still as
  // they were, since binary values would be misread after a change of type.
  //
  // `copy` is empty, or is Writer::FirstCopy. The connection says whether that has begun.
  absl::StatusOr<Definitions> Open(const Batch& batch, absl::Span<const Position> from,
                                   const Definitions& definitions, const std::string& copy);

  // This is as Sink::IsInTheWay.
  absl::StatusOr<bool> IsInTheWay(const Batch& batch);

  // Returns Committed::rest. A snapshot that is held open keeps every old version of the ledger's
  // rows, and each commit has to pass them all.
  absl::Duration rest() const;

 private:
  absl::StatusOr<std::vector<postgres::Result>> RunBeforeCopy(
      absl::Span<const std::string> statements, const std::string& copy);
  absl::StatusOr<std::vector<postgres::Result>> RunWithQuestions(
      absl::Span<const std::string> statements, const Definitions& definitions);

  postgres::Connection& db_;
  const PostgresLedger& ledger_;
  std::array<double, 4> fence_seconds_{};  // These are the last few.
  size_t fences_ = 0;
};

}  // namespace oncesink::postgres_sink
