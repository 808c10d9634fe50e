// The statements that make tables and columns.
#pragma once

#include <string>

#include "absl/types/span.h"
#include "sinks/postgres/names.h"
#include "sinks/table/new_columns.h"

namespace oncesink::postgres_sink {

// Both return nothing if there are no columns.
std::vector<std::string> CreateTableSql(const TableName& name, const table::NewTable& table);
std::string AddColumnsSql(const TableName& name, absl::Span<const table::NewColumn> columns);

}  // namespace oncesink::postgres_sink
