#pragma once

#include <optional>
#include <string>

#include "clients/postgres/connection.h"
#include "sinks/postgres/row.h"

namespace oncesink::postgres_sink {

// A row that has failed alone.
struct Refusal {
  const Row* row = nullptr;
  postgres::ServerError error;
  std::string reason;
};

// Puts the column or hole whose value caused the error in front of each reason, if one value alone
// causes it.
//
// Postgres does not say which value it refused, except in some cases and in the server's language.
// So each value is offered to its type again, until one draws the same error.
//
// `undo` goes back to a savepoint. The caller must do so again afterwards.
absl::Status NameRefusedValues(postgres::Connection& db, const std::string& undo,
                               absl::Span<Refusal> refusals, const Cells& cells);

}  // namespace oncesink::postgres_sink
