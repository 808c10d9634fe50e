#pragma once

#include <memory>

#include "sinks/lake/config.h"
#include "sinks/read_back.h"

namespace oncesink::lake {

// It is for a sink that appends.
std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context, const OpenTable& open);

}  // namespace oncesink::lake
