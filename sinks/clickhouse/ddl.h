// The statements of `create` and `add_column`.
#pragma once

#include <string>

#include "sinks/table/new_columns.h"

namespace oncesink::clickhouse_sink {

// It is a ReplacingMergeTree if the config's mode is upsert.
std::string CreateTableSql(const table::TableName& name, const table::TableConfig& config,
                           table::NewTable table);

std::string AddColumnsSql(const table::TableName& name, absl::Span<const table::NewColumn> columns);

}  // namespace oncesink::clickhouse_sink
