#pragma once

#include "oncesink/sink.h"
#include "sinks/sink.h"

namespace oncesink::custom_sink {

// A user's own kind of sink, as the worker registers it.
SinkType TypeOf(const sdk::SinkType& theirs);

}  // namespace oncesink::custom_sink
