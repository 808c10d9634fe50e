#pragma once

#include "connector/task/executor.h"
#include "sinks/sink.h"

namespace oncesink {

// One of a task's connections to its sink, and the thread that uses it. Each partition belongs to
// one lane, which keeps its order.
struct Lane {
  Sink& sink;
  Executor& executor;
};

}  // namespace oncesink
