#pragma once

#include <functional>
#include <memory>
#include <string>

#include "sinks/planned/step.h"
#include "sinks/sink_type.h"

namespace oncesink::planned {

// A kind of store that takes whole steps.
struct StepStoreType {
  std::string name;        // It is stored with each position.
  std::string fence_mark;  // The names of its fences start so.
  std::function<std::unique_ptr<StepStore>(const SinkContext&, SinkEvents&)> make;
};

// Returns the config of a sink that stores each step in a standalone ledger, sends it to such a
// store, and stores its outcomes. The caller adds what else it has, such as the batch's limits.
SinkConfig StepSinkConfig(StepStoreType type);

}  // namespace oncesink::planned
