#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/status.h"

namespace oncesink::config {

using Properties = std::map<std::string, std::string, std::less<>>;

// Reads a file of Java's properties, in UTF-8 or Latin-1. An error names the line, and not its
// text.
absl::StatusOr<Properties> ParseProperties(std::string_view bytes);

}  // namespace oncesink::config
