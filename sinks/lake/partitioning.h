#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sinks/lake/layout.h"

namespace oncesink::lake {

// It has a cell for each partition field, or nothing for null.
using PartitionValues = std::vector<std::optional<std::string>>;

// Returns whether the transform is defined for a field of that type.
bool CanTransform(const PartitionField& partition, const Field& source);
// Returns the type of a partition field's values.
Field ResultOf(const PartitionField& partition, const Layout& layout);
// Turns the source's cell into the partition's, as Iceberg's specification defines it.
void Transform(const PartitionField& partition, const Field& source, std::string& cell);

}  // namespace oncesink::lake
