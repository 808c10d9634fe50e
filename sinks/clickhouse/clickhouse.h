#pragma once

#include "sinks/sink_type.h"

namespace oncesink::clickhouse_sink {

SinkType Type();

}  // namespace oncesink::clickhouse_sink
