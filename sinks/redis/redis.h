#pragma once

#include "sinks/sink_type.h"

namespace oncesink::redis_sink {

// Commands and ledger in one atomic step of one server.
SinkType Type();

}  // namespace oncesink::redis_sink
