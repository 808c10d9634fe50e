#pragma once

#include "sinks/sink_type.h"

namespace oncesink::kafka_sink {

// This sink stores records and ledger in one transaction of the destination's cluster.
SinkType Type();

}  // namespace oncesink::kafka_sink
