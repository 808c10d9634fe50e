#pragma once

#include "sinks/sink.h"

namespace oncesink::postgres_sink {

// Rows and ledger in one transaction of one database.
SinkType Type();

}  // namespace oncesink::postgres_sink
