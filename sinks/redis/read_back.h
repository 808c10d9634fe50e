#pragma once

#include <memory>

#include "sinks/context.h"
#include "sinks/read_back.h"
#include "sinks/redis/config.h"

namespace oncesink::redis_sink {

std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context);

}  // namespace oncesink::redis_sink
