#pragma once

#include "sinks/sink_type.h"

namespace oncesink::delta_sink {

SinkType Type();

}  // namespace oncesink::delta_sink
