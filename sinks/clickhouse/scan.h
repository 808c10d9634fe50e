#pragma once

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sinks/clickhouse/binding.h"
#include "sinks/effect.h"

namespace oncesink::clickhouse_sink {

// A row of a table, in the forms that RowWriter gives.
struct FoundRow {
  std::vector<Effect::Cell> cells;
  std::string version;
  std::string_view label;
};

// `label` is an expression of SQL, and `rest` follows the table's name in the SELECT.
absl::Status ScanRows(Server& server, const Binding& binding, std::string_view label,
                      std::string_view rest, absl::FunctionRef<absl::Status(FoundRow&)> visit);

}  // namespace oncesink::clickhouse_sink
