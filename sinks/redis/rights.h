#pragma once

#include "clients/redis/connection.h"
#include "idempotency/ledger/redis_ledger.h"
#include "sinks/redis/config.h"

namespace oncesink::redis_sink {

// Whether the user's ACL allows every command that the sink may send, as far as its keys are known.
absl::Status CheckRights(redis::Connection& redis, const Config& config, const RedisLedger& ledger,
                         absl::Span<const std::string> topics);

}  // namespace oncesink::redis_sink
