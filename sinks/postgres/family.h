// A family is a table with the child tables that its records' arrays go to.
#pragma once

#include <vector>

#include "sinks/postgres/definition.h"

namespace oncesink::postgres_sink {

// `children` are by the parent's config. It is bad data if they do not fit it.
absl::StatusOr<Definition> DefineFamily(Binding parent,
                                        absl::Span<const SharedDefinition> children);

// Returns the child's unique indexes in which rows of two parents could conflict.
std::vector<const table::UniqueIndex*> IndexesAcrossParents(const Child& child);

}  // namespace oncesink::postgres_sink
