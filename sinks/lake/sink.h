#pragma once

#include <memory>

#include "sinks/lake/config.h"
#include "sinks/sink_type.h"

namespace oncesink::lake {

// Returns the sink that writes to a table of some format.
SinkConfig Configure(const std::shared_ptr<const Config>& config, const OpenTable& open);

}  // namespace oncesink::lake
