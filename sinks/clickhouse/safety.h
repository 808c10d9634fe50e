// Whether a repeated insert is sure to be dropped, in a table and in all its views.
#pragma once

#include <string>
#include <vector>

#include "sinks/clickhouse/catalog.h"

namespace oncesink::clickhouse_sink {

// `create` gives a table this window, and `check` proposes it.
inline constexpr int64_t kAdvisedWindow = 10'000;

// Returns whether an expression can give another result each time.
bool AsksClockOrChance(std::string_view sql);

// Needs an operator if a token would do nothing somewhere. The message has each statement that
// mends that.
absl::Status CheckTokensWork(const Reach& reach);

// Returns what else could cost rows, or double them.
std::vector<std::string> SafetyNotes(const Reach& reach);

}  // namespace oncesink::clickhouse_sink
