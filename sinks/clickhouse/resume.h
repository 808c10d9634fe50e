// What becomes of inserts that an earlier attempt may have sent.
#pragma once

#include <memory>

#include "sinks/clickhouse/insert_step.h"

namespace oncesink::clickhouse_sink {

// Each insert is repeated under its token while the tables remember that. Otherwise its rows are
// looked for, and where that cannot be done, it needs an operator.
absl::StatusOr<std::unique_ptr<planned::Step>> ResumeInserts(Session& session,
                                                             planned::BatchPlan& plan,
                                                             absl::Span<const size_t> planned,
                                                             planned::Notes notes);

}  // namespace oncesink::clickhouse_sink
