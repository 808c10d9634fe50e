#pragma once

#include <cstdint>
#include <string>

#include "sinks/clickhouse/type.h"
#include "sinks/table/convert.h"

namespace oncesink::clickhouse_sink {

// Appends the lowest byte first. Past 8 bytes it repeats the sign.
void AppendLittleEndian(int64_t number, size_t width, std::string& out);

// Appends a value of a type that has one stream, exactly, or is bad data. It is not null or absent.
absl::Status AppendScalar(const DataType& type, const Value& sent, const table::ValueRules& rules,
                          std::string& out);

}  // namespace oncesink::clickhouse_sink
