#pragma once

#include "sinks/sink_type.h"

namespace oncesink::iceberg_sink {

SinkType Type();

}  // namespace oncesink::iceberg_sink
