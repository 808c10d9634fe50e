#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "clients/redis/connection.h"

namespace oncesink {

// One atomic change to Redis, on the condition that some hash fields hold what we expect. Redis has
// no rollback, so nothing in a step may fail once it has begun to write.
struct RedisStep {
  struct Guard {
    std::string key;
    std::string_view field;
    std::string expected;  // Empty for absent.
  };

  // A sink's part of a script: see the Lua in the source file.
  struct Rehearsal {
    std::string_view lua;
    absl::Span<const std::string_view> keys;
    absl::Span<const std::string_view> arguments;
  };

  // Runs the step with MULTI, after `more`, none of which may be able to fail. It is the faster
  // way, but it is Fenced whenever a guarded key is written meanwhile.
  absl::Status RunTransaction(redis::Connection& redis,
                              absl::Span<const redis::Command> more = {}) const;

  // Runs the step as a script. If the rehearsal has objections, it returns them and writes nothing.
  absl::StatusOr<std::vector<redis::Reply>> RunScript(redis::Connection& redis,
                                                      const Rehearsal& rehearsal) const;

  std::string state_key;
  std::vector<Guard> guards;
  redis::Commands commands;  // Each with its key first.
};

// The field of the state key in which a script reports a failure that its rehearsal did not
// foresee.
inline constexpr std::string_view kAnomalyField = "anomaly";

}  // namespace oncesink
