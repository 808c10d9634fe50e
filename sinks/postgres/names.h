#pragma once

#include <string>
#include <string_view>

#include "sinks/table/store_rules.h"
#include "sinks/table/table_name.h"

namespace oncesink::postgres_sink {

using table::TableName;

// It is bad data unless Postgres would keep the name as it is.
absl::Status CheckName(std::string_view name);

inline constexpr table::StoreRules kPostgresRules = {
    .name = "Postgres", .check_name = CheckName, .max_columns = 1600, .max_key_columns = 32};

// Returns the name as SQL writes it.
std::string InSql(const TableName& name);

}  // namespace oncesink::postgres_sink
