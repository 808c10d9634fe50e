#pragma once

#include <optional>
#include <string>

#include "sinks/clickhouse/insert.h"

namespace oncesink::clickhouse_sink {

// What the failure of an insert means.
struct Refusal {
  // It is sure that no attempt has stored a row, so its records may go into other inserts.
  bool never_landed = false;
  bool is_for_rows = false;   // Its rows are the cause. Otherwise it is an outage.
  std::optional<size_t> row;  // This one is bad.
  std::string reason;
};

Refusal RefusalOf(const Answer& answer, const Insert& insert);

}  // namespace oncesink::clickhouse_sink
