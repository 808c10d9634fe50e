// Questions about a connector's topics that tasks and commands share.
#pragma once

#include <vector>

#include "connector/config.h"
#include "connector/source/source.h"

namespace oncesink {

// Returns the names that the config asks for, whether or not they exist.
absl::StatusOr<std::vector<std::string>> WantedTopics(const ConnectorConfig& config,
                                                      Cluster& cluster);

// Returns how to go on without a listed topic, as the end of a message.
std::string_view AdviceOnMissingTopic(const ConnectorConfig& config);

// Returns the connector's topics. Fails if one is missing, or if none matches.
absl::StatusOr<std::vector<Topic>> RequireTopics(const ConnectorConfig& config, Cluster& cluster);

std::vector<std::string> NamesOf(absl::Span<const Topic> topics);
std::vector<Partition> PartitionsOf(absl::Span<const Topic> topics);
// Returns nothing for a topic that is not among `topics`, which are in order.
std::string TopicIdOf(const Partition& partition, absl::Span<const Topic> topics);

absl::StatusOr<Offsets> Locate(const LogPlace& place, absl::Span<const Partition> partitions,
                               Cluster& cluster);
// Does the same, but it is bad data for an offset that the log does not have.
absl::StatusOr<Offsets> LocateInLog(const LogPlace& place, absl::Span<const Partition> partitions,
                                    Cluster& cluster);

// Returns where every partition starts when the ledger is made. Fails if a ledger seems to have
// been lost.
absl::StatusOr<std::vector<Position>> FirstPositions(const ConnectorConfig& config,
                                                     absl::Span<const Topic> topics,
                                                     Cluster& cluster);

// Returns the positions that the ledger has in the topics.
std::vector<Position> PositionsIn(const LedgerState& state, absl::Span<const Topic> topics);

// Returns whether both IDs are known, and differ.
bool IsRecreated(const Position& position, absl::Span<const Topic> topics);

// Fails, naming the command that goes on, unless the log still holds what follows each position.
absl::Status CheckAgainstLog(absl::Span<const Position> positions, absl::Span<const Topic> topics,
                             Cluster& cluster);

}  // namespace oncesink
