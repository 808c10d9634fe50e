#pragma once

#include <memory>

#include "sinks/context.h"
#include "sinks/opensearch/config.h"
#include "sinks/read_back.h"

namespace oncesink::opensearch_sink {

std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context);

}  // namespace oncesink::opensearch_sink
