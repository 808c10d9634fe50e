#pragma once

#include <string>
#include <vector>

#include "clients/redis/connection.h"
#include "sinks/redis/config.h"

namespace oncesink::redis_sink {

// Returns the places of the commands that the user's ACL does not allow.
absl::StatusOr<std::vector<size_t>> FindDenied(redis::Connection& redis,
                                               const redis::Commands& commands);

// Fails if the ACL is sure to lack something that the sink needs. Where that depends on keys that
// only records can tell, it adds to `notes` instead. `certain` has one of each command that its
// ledger uses. It also fails if the server lacks a command.
absl::Status CheckRights(redis::Connection& redis, const Config& config, redis::Commands certain,
                         absl::Span<const std::string> topics, std::vector<std::string>& notes);

}  // namespace oncesink::redis_sink
