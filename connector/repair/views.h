// What a ledger holds, as the command line and the API show it.
#pragma once

#include "connector/config.h"
#include "connector/json.h"
#include "connector/repair/letter_query.h"
#include "connector/source/source.h"

namespace oncesink {

// Returns a list with each partition's position, lag, counts, owner and note. If Kafka cannot be
// asked, the lags are null and `lag_problem` says why.
absl::StatusOr<Json> ViewPartitions(const ConnectorConfig& config, Cluster& cluster, Ledger& ledger,
                                    absl::Status& lag_problem);

Json ViewSummary(const ConnectorConfig& config, const LetterSummary& summary);
absl::StatusOr<Json> ViewLetter(const ConnectorConfig& config, const DeadLetter& letter);

}  // namespace oncesink
