#pragma once

#include <memory>

#include "sinks/context.h"
#include "sinks/postgres/config.h"
#include "sinks/read_back.h"

namespace oncesink::postgres_sink {

std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context);

}  // namespace oncesink::postgres_sink
