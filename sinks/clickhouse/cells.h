// One value in the Native format. Each function takes the first of its type's streams.
#pragma once

#include <string>

#include "base/bytes.h"
#include "sinks/clickhouse/type.h"
#include "sinks/table/convert.h"

namespace oncesink::clickhouse_sink {

// Appends the value exactly, or is bad data, and may then have appended a part. An absent value
// gives what ClickHouse stores in a column that has no DEFAULT.
absl::Status AppendCell(const DataType& type, const Value& value, const table::ValueRules& rules,
                        std::string* streams);

// Appends a value that comes in RowBinary. The reader fails if it has only a part.
void CopyCell(const DataType& type, ByteReader& in, std::string* streams);

}  // namespace oncesink::clickhouse_sink
