#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace oncesink::config {

// The variables and files of this machine that a config from elsewhere may use.
struct Allowance {
  // Takes "env:NAME" or "file:PATH", either of which may end in a *.
  static absl::StatusOr<std::string> ParsePattern(std::string_view text);

  // `reference` is "env:NAME" or "file:PATH". The answer does not depend on whether that exists.
  absl::Status Check(std::string_view reference) const;

  std::vector<std::string> patterns;
};

}  // namespace oncesink::config
