// No atomic step spans a cluster's slots, so this sink is a planned one. A commit waits for the
// step that the last one has started. It stores that step's outcome and the next step, and only
// then starts the next. A successor or a zombie can only repeat a stored step, which the slots'
// markers make harmless.
#pragma once

#include <memory>

#include "sinks/context.h"
#include "sinks/redis/config.h"
#include "sinks/sink.h"

namespace oncesink::redis_sink {

std::unique_ptr<Sink> MakeClusterSink(std::shared_ptr<const Config> config,
                                      const SinkContext& context);

}  // namespace oncesink::redis_sink
