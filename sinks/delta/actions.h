// An action is an object with one member that is not null, which its kind names. It is the same
// whether it comes from a commit's line or from a checkpoint's row.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "sinks/lake/table.h"

namespace oncesink::delta_sink {

// The action lasts until this returns.
using VisitAction = absl::FunctionRef<absl::Status(std::string_view kind, const Value& action)>;

absl::Status ForEachActionIn(std::string_view commit, VisitAction visit);
// Takes a checkpoint's row. It clears the arena.
absl::Status VisitRow(const Value& row, Arena& arena, VisitAction visit);

// Returns what tells one file, or one application or domain, from the others. Of the actions that
// share it, the newest holds. It is empty for those that checkpoints leave out.
std::string SubjectOf(std::string_view kind, const Value& action);

// Returns the line that adds a file of this layout.
std::string AddAction(const lake::DataFile& file, const lake::Layout& layout, int64_t now_ms);

}  // namespace oncesink::delta_sink
