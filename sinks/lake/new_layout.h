#pragma once

#include <optional>

#include "absl/types/span.h"
#include "record/record.h"
#include "sinks/lake/binding.h"

namespace oncesink::lake {

// Returns the layout with the columns that the config makes or adds for these records, or nothing
// if there are none. The new fields have no IDs.
absl::StatusOr<std::optional<Layout>> LayoutFor(const Binding& binding,
                                                absl::Span<const Record* const> records);

// Says what Table::Alter would do, for people.
std::string DescribeChange(const Layout& before, const Layout& after);

}  // namespace oncesink::lake
