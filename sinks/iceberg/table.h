#pragma once

#include <memory>

#include "sinks/iceberg/config.h"

namespace oncesink::iceberg_sink {

std::unique_ptr<lake::Table> OpenTable(std::shared_ptr<const Config> config,
                                       const SinkContext& context);

}  // namespace oncesink::iceberg_sink
