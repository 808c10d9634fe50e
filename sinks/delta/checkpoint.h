#pragma once

#include "sinks/delta/log.h"

namespace oncesink::delta_sink {

// Writes the checkpoint of the version that the log was last followed to. `settings` are the
// table's.
absl::Status WriteCheckpoint(DeltaLog& log, const Value& settings);

}  // namespace oncesink::delta_sink
