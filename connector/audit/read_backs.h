#pragma once

#include <memory>

#include "connector/config.h"

namespace oncesink::audit {

// Returns the sink's own way to be read back. A sink that has none gets one that reads its ledger.
std::unique_ptr<ReadBack> MakeReadBack(const ConnectorConfig& config);

}  // namespace oncesink::audit
