// A layout as Delta's log has it, and which tables we may write to.
#pragma once

#include <string>

#include "record/value.h"
#include "sinks/lake/layout.h"

namespace oncesink::delta_sink {

// Takes the two actions. It needs an operator if the table has a feature or a type that we do not
// implement.
absl::StatusOr<lake::Layout> ParseLayout(const Value& protocol, const Value& metadata);

// Returns the actions, a line each, that give the table the columns of `wanted` after its own.
absl::StatusOr<std::string> ActionsToAlter(const Value& protocol, const Value& metadata,
                                           const lake::Layout& wanted);
// Returns those that make a table with no columns.
std::string ActionsToCreate();

}  // namespace oncesink::delta_sink
