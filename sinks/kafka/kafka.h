#pragma once

#include "sinks/sink.h"

namespace oncesink::kafka_sink {

// Records and ledger in one transaction of the destination's cluster.
SinkType Type();

}  // namespace oncesink::kafka_sink
