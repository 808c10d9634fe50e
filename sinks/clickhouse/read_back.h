#pragma once

#include <memory>

#include "sinks/clickhouse/config.h"
#include "sinks/context.h"
#include "sinks/read_back.h"

namespace oncesink::clickhouse_sink {

std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context);

}  // namespace oncesink::clickhouse_sink
