#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/status.h"

namespace oncesink {

using ConnectConfig = std::map<std::string, std::string, std::less<>>;

// Takes JSON, with or without {"name", "config"} around it, or Java's properties.
absl::StatusOr<ConnectConfig> ParseConnectConfig(std::string_view text);

}  // namespace oncesink
