#pragma once

#include <array>
#include <string>
#include <string_view>

#include "idempotency/ledger/position_fields.h"

namespace oncesink {

std::string_view PostgresTypeOf(const PositionField& field);

inline constexpr std::array<std::string_view, 4> kPostgresLedgerTables = {
    "connectors", "partitions", "chunks", "dead_letters"};

// Returns the statements that make the ledger's tables in `schema`, which must exist. They are safe
// to repeat.
std::string PostgresLedgerTables(std::string_view schema);

bool IsPostgresLedgerTable(std::string_view name);

// Returns all that a DBA runs so that `role` can work with no right to DDL.
std::string PostgresLedgerSetup(std::string_view schema, std::string_view role);

}  // namespace oncesink
