#pragma once

#include "sinks/table/config.h"
#include "sinks/verdicts.h"

namespace oncesink::table {

// Returns whether compaction may leave out the earlier of two records of one topic.
Succession SuccessionOf(const TableConfig& config, const Record& earlier, const Record& later);

}  // namespace oncesink::table
