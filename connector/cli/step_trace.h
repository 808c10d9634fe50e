// What preview --steps shows.
#pragma once

#include <string>
#include <vector>

#include "connector/config.h"

namespace oncesink::cli {

struct ShownStep {
  std::string name;
  std::string record;  // It is a JSON object.
};

// Returns the record as it was read, and then after each step that applies to it, up to one that
// fails.
std::vector<ShownStep> TraceSteps(const ConnectorConfig& config, const Record& record);

std::string StepsAsJson(absl::Span<const ShownStep> steps);

}  // namespace oncesink::cli
