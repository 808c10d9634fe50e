#pragma once

#include "oncesink/sink.h"
#include "sinks/sink_type.h"

namespace oncesink::custom_sink {

// Returns a user's own kind of sink, as the worker registers it.
SinkType TypeOf(const sdk::SinkType& theirs);

}  // namespace oncesink::custom_sink
