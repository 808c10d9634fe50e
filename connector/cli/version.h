#pragma once

#include <string>
#include <string_view>

namespace oncesink::cli {

// The build defines these two.
extern const std::string_view kVersion;
extern const std::string_view kCommit;

std::string DescribeBuild();

}  // namespace oncesink::cli
