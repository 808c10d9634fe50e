// A layout as Iceberg's JSON has it.
#pragma once

#include <string>
#include <vector>

#include "record/value.h"
#include "sinks/lake/layout.h"

namespace oncesink::iceberg_sink {

// It needs an operator if either has what we cannot write.
absl::StatusOr<lake::Layout> ParseLayout(const Value& schema, const Value& spec);

// Returns the JSON of a new column, and gives it and its parts the IDs after `last_id`.
std::string NewColumnJson(lake::Field& column, int64_t& last_id);
// Returns the JSON of a new field of a spec. The layout's columns must have their IDs.
std::string NewPartitionJson(const lake::PartitionField& field, const lake::Layout& layout,
                             int64_t id);

}  // namespace oncesink::iceberg_sink
