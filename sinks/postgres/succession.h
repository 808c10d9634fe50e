#pragma once

#include "sinks/batch.h"
#include "sinks/postgres/config.h"

namespace oncesink::postgres_sink {

// Whether compaction may leave out the earlier of two records of one topic.
Succession SuccessionOf(const TableConfig& config, const Record& earlier, const Record& later);

}  // namespace oncesink::postgres_sink
