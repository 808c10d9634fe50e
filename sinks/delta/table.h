#pragma once

#include <memory>

#include "sinks/delta/config.h"

namespace oncesink::delta_sink {

std::unique_ptr<lake::Table> OpenTable(std::shared_ptr<const Config> config,
                                       const SinkContext& context);

}  // namespace oncesink::delta_sink
