// A scope is every partition that the ledger has in it, whichever of them this worker reads. The
// others are *unread*: those of a topic that was taken out of `topics`, or that another worker's
// list has, and those that a recreated topic has lost. Their IDs count like any others.
#pragma once

#include <string>
#include <vector>

#include "connector/config.h"
#include "connector/task/assignment.h"

namespace oncesink {

// What Kafka says of the unread topics.
struct UnreadLogs {
  std::vector<Topic> topics;  // Those that exist.
  Offsets earliest;
  Offsets ends;
  absl::Status problem;  // Why the offsets are unknown. It has no text if that will soon pass.
};

// Returns the assignment, with the unread partitions of each scope filled in.
Assignment WithUnread(Assignment assignment, ScopeKind kind,
                      const std::optional<LedgerState>& state);

// Returns every scope of the connector, in the same way.
Assignment AllScopes(ScopeKind kind, absl::Span<const Topic> topics,
                     const std::optional<LedgerState>& state);

// Returns the topics that share the connector's scope, and are neither in its list nor retired.
// They are in order.
std::vector<std::string> UnreadTopics(const ConnectorConfig& config,
                                      const std::optional<LedgerState>& state);

// Fails if an unread topic has records under way, since their IDs are in no chunk yet.
absl::Status CheckNothingUnderWay(const ConnectorConfig& config, absl::Span<const Position> unread);

// Asks Kafka about the topics of these names.
UnreadLogs AskAboutUnread(absl::Span<const std::string> names, Cluster& cluster);

// Fails if an unread topic may hold records past its position. It may be read again, and they may
// be copies, so no ID may expire.
absl::Status CheckNoBacklog(absl::Span<const Position> unread, const UnreadLogs& logs);

}  // namespace oncesink
