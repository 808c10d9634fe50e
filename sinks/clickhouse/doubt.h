// What can be done about an insert whose token cannot be relied on.
#pragma once

#include <string_view>

#include "sinks/clickhouse/insert.h"

namespace oncesink::clickhouse_sink {

// Asks the table for the insert's rows. It marks those that are there as delivered, and opens the
// others. It is bad data, which says why, if the table cannot tell.
absl::Status LookForRows(Session& session, const Insert& insert, planned::BatchPlan& plan);

// Returns the message that leaves the question to an operator.
std::string InDoubt(const Batch& batch, const Insert& insert, std::string_view why);

}  // namespace oncesink::clickhouse_sink
