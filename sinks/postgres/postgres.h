#pragma once

#include "sinks/sink_type.h"

namespace oncesink::postgres_sink {

// This sink stores rows and ledger in one transaction of one database.
SinkType Type();

}  // namespace oncesink::postgres_sink
