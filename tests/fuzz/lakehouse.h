// Fuzzers for the readers of what other engines write into a lakehouse table.
#pragma once

#include <string_view>

namespace oncesink {

// The input is a manifest list or a manifest, or else a catalog's answer.
void FuzzIceberg(std::string_view input);
// The input is a checkpoint, or else a commit. Its lines are also taken as a listing of the log.
void FuzzDelta(std::string_view input);

}  // namespace oncesink
