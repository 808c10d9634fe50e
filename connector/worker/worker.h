#pragma once

#include "absl/types/span.h"
#include "connector/config.h"

namespace oncesink {

// Runs the connectors until a signal comes or all have ended. Returns whether all went well.
// It must be called before any other thread exists, since it takes over SIGTERM and SIGINT.
bool RunWorker(absl::Span<const ConnectorConfig> configs, bool until_idle);

}  // namespace oncesink
