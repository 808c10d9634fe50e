#include "connector/task/unread.h"

#include <algorithm>

#include "connector/source/log_places.h"

namespace oncesink {
namespace {

bool IsOfUnreadTopic(const ConnectorConfig& config, const Position& position) {
  return config.dedup.sharing() == ScopeKind::kConnector && !position.is_retired() &&
         !config.Reads(position.partition.topic);
}

std::string RetireCommand(std::string_view topic) {
  return absl::StrCat(": oncesink ledger delete FILE --topic ", topic);
}

}  // namespace

Assignment WithUnread(Assignment assignment, ScopeKind kind,
                      const std::optional<LedgerState>& state) {
  if (!state || kind == ScopeKind::kPartition) return assignment;
  for (Assignment::Scope& scope : assignment.scopes) {
    for (const Ownership& stored : state->partitions) {
      const Partition& partition = stored.position.partition;
      const bool is_in_scope = kind == ScopeKind::kConnector || partition.topic == scope.name;
      if (is_in_scope && !std::ranges::binary_search(scope.partitions, partition))
        scope.unread.push_back(partition);
    }
  }
  return assignment;
}

Assignment AllScopes(ScopeKind kind, absl::Span<const Topic> topics,
                     const std::optional<LedgerState>& state) {
  return WithUnread(AssignmentFor(kind, topics, {topics, PartitionsOf(topics)}), kind, state);
}

std::vector<std::string> UnreadTopics(const ConnectorConfig& config,
                                      const std::optional<LedgerState>& state) {
  std::vector<std::string> names;
  if (!state) return names;
  for (const Ownership& stored : state->partitions) {
    const std::string& topic = stored.position.partition.topic;
    if (IsOfUnreadTopic(config, stored.position) && (names.empty() || names.back() != topic))
      names.push_back(topic);
  }
  return names;
}

absl::Status CheckNothingUnderWay(const ConnectorConfig& config,
                                  absl::Span<const Position> unread) {
  for (const Position& position : unread) {
    if (!IsOfUnreadTopic(config, position) || (!HasUnfinished(position) && !position.has_replays()))
      continue;
    return NeedsOperator(
        "topic ", position.partition.topic, " is not in topics, but it has ",
        HasUnfinished(position) ? "requests that may have been sent"
                                : "dead letters marked for replay",
        ", and their copies in other topics could take effect twice; put it back in topics until "
        "those are done, or give them up with",
        RetireCommand(position.partition.topic));
  }
  return absl::OkStatus();
}

UnreadLogs AskAboutUnread(absl::Span<const std::string> names, Cluster& cluster) {
  UnreadLogs logs;
  if (names.empty()) return logs;
  const auto ask = [&] -> absl::Status {
    ASSIGN_OR_RETURN(logs.topics, cluster.Describe(names));
    const std::vector<Partition> partitions = PartitionsOf(logs.topics);
    ASSIGN_OR_RETURN(logs.earliest, cluster.OffsetsAt(partitions, Edge::kEarliest));
    ASSIGN_OR_RETURN(logs.ends, cluster.OffsetsAt(partitions, Edge::kEnd));
    return absl::OkStatus();
  };
  if (const absl::Status status = ask(); !status.ok()) {
    logs.problem = Unavailable(
        "no ID expires while Kafka does not say where the topics end that were taken out of "
        "topics (",
        status.message(), "); if one is gone for good, retire it with",
        RetireCommand(names.size() == 1 ? names[0] : "TOPIC"));
  }
  return logs;
}

absl::Status CheckNoBacklog(absl::Span<const Position> unread, const UnreadLogs& logs) {
  RETURN_IF_ERROR(logs.problem);
  for (const auto& [partition, end] : logs.ends) {
    NextOffset next = logs.earliest.at(partition);
    const auto* stored = std::ranges::lower_bound(unread, partition, {}, &Position::partition);
    if (stored != unread.end() && stored->partition == partition &&
        !IsRecreated(*stored, logs.topics))
      next = std::max(next, stored->next);
    if (next >= end) continue;
    return Unavailable("no ID expires while topic ", partition.topic,
                       " has unread records, which may be copies; put it back in topics, delete "
                       "it from Kafka, or retire it with",
                       RetireCommand(partition.topic));
  }
  return absl::OkStatus();
}

}  // namespace oncesink
