// Brokers do not tell their release, but the version of their answer about topics follows it. Other
// products speak Kafka's protocol too, so neither finding is sure, and neither refuses anything.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/match.h"
#include "clients/kafka/client.h"

namespace oncesink::kafka {

// These return nothing until the client has had an answer.

inline std::optional<std::string> WarnOfOldBrokers(const Client& client) {
  constexpr int kVersionInKafka28 = 10;
  const int version = client.metadata_version();
  if (version < 0 || version >= kVersionInKafka28) return std::nullopt;
  return "the brokers answer as Kafka before 2.8 does, which is the oldest that is tested. They "
         "give no topic IDs, so a recreated topic may go unnoticed";
}

// librdkafka would look for a coordinator for ever, and report nothing.
inline std::optional<std::string> WarnOfGroupProtocol(const Client& client,
                                                      const Properties& properties) {
  constexpr int kVersionInKafka4 = 13;
  const int version = client.metadata_version();
  if (version < 0 || version >= kVersionInKafka4 ||
      !absl::EqualsIgnoreCase(PropertyOr(properties, "group.protocol", ""), "consumer"))
    return std::nullopt;
  return "group.protocol is consumer, which needs Kafka 4, and the brokers answer as an older one "
         "does. If the connector never starts reading, remove that property";
}

}  // namespace oncesink::kafka
