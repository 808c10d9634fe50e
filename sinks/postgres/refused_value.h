#pragma once

#include <optional>
#include <string>

#include "clients/postgres/connection.h"
#include "sinks/postgres/row.h"

namespace oncesink::postgres_sink {

// Returns the label of the column or hole whose value caused the connection's last error, which
// must be that of `row`. Returns nothing if no value alone causes it.
//
// Postgres does not say which value it refused, except in some cases and in the server's language.
// So each value is offered to its type again, until one draws the same error.
//
// `undo` goes back to a savepoint. The caller must do so again afterwards.
absl::StatusOr<std::optional<std::string>> FindRefusedValue(postgres::Connection& db,
                                                            const std::string& undo, const Row& row,
                                                            const Cells& cells);

}  // namespace oncesink::postgres_sink
