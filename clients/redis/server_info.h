#pragma once

#include <string>
#include <vector>

#include "clients/redis/connection.h"

namespace oncesink::redis {

// Refuses a server on which a ledger would not be safe. Otherwise returns what its settings for
// persistence and eviction mean for the promise.
absl::StatusOr<std::vector<std::string>> Inspect(Connection& redis, int64_t wanted_replicas,
                                                 bool is_cluster = false);

absl::StatusOr<std::string> ReplicationIdOf(Connection& redis);

}  // namespace oncesink::redis
