#pragma once

#include <string_view>

#include "base/status.h"
#include "config/properties.h"

namespace oncesink {

using ConnectConfig = config::Properties;

// Takes JSON, with or without {"name", "config"} around it, or Java's properties.
absl::StatusOr<ConnectConfig> ParseConnectConfig(std::string_view text);

}  // namespace oncesink
