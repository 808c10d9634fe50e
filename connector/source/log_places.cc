#include "connector/source/log_places.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/text.h"

namespace oncesink {
namespace {

absl::StatusOr<Offsets> OrElse(Offsets found, absl::Span<const Partition> partitions, Edge edge,
                               Cluster& cluster) {
  ASSIGN_OR_RETURN(Offsets rest, cluster.OffsetsAt(partitions, edge));
  found.merge(rest);
  return found;
}

absl::StatusOr<Offsets> TakeOver(const std::string& group, absl::Span<const Partition> partitions,
                                 Cluster& cluster) {
  ASSIGN_OR_RETURN(const Cluster::Members members, cluster.CountMembers(group));
  if (members.others > 0)
    return NeedsOperator(
        "group ", group,
        " still has members, which would go on moving its offsets; stop them first");
  ASSIGN_OR_RETURN(Offsets offsets, cluster.GroupOffsets(group, partitions));
  if (offsets.empty())
    return NeedsOperator("group ", group, " has no offsets for these topics; check its name");
  return OrElse(std::move(offsets), partitions, Edge::kEarliest, cluster);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WantedTopics(const ConnectorConfig& config,
                                                      Cluster& cluster) {
  if (!config.topics_regex) return config.topics;
  ASSIGN_OR_RETURN(std::vector<std::string> names, cluster.ListTopics());
  std::erase_if(names, [&](const std::string& name) { return !config.Reads(name); });
  std::ranges::sort(names);
  return names;
}

std::string_view AdviceOnMissingTopic(const ConnectorConfig& config) {
  if (config.topics.size() < 2) return "";
  if (config.dedup.sharing() != ScopeKind::kConnector)
    return "; if it is gone for good, take it out of topics";
  return "; if it is gone for good, take it out of topics, which is safe: the IDs that it "
         "delivered still count until they expire";
}

absl::StatusOr<std::vector<Topic>> RequireTopics(const ConnectorConfig& config, Cluster& cluster) {
  ASSIGN_OR_RETURN(const std::vector<std::string> wanted, WantedTopics(config, cluster));
  ASSIGN_OR_RETURN(std::vector<Topic> topics, cluster.Describe(wanted));
  for (const std::string& name : config.topics) {
    if (std::ranges::contains(topics, name, &Topic::name)) continue;
    std::vector<std::string> others = cluster.ListTopics().value_or(std::vector<std::string>());
    std::erase_if(others, [&](const std::string& other) { return config.Reads(other); });
    const std::string suggestion = Suggestion(name, others);
    return NeedsOperator("topic ", name, " does not exist",
                         suggestion.empty() ? AdviceOnMissingTopic(config) : suggestion);
  }
  if (topics.empty())
    return NeedsOperator("no topic matches topics_regex, which must match a whole name");
  return topics;
}

std::vector<std::string> NamesOf(absl::Span<const Topic> topics) {
  std::vector<std::string> names;
  for (const Topic& topic : topics) names.push_back(topic.name);
  return names;
}

std::vector<Partition> PartitionsOf(absl::Span<const Topic> topics) {
  std::vector<Partition> partitions;
  for (const Topic& topic : topics) {
    for (int32_t index = 0; index < topic.partitions; ++index)
      partitions.push_back({topic.name, index});
  }
  return partitions;
}

std::string TopicIdOf(const Partition& partition, absl::Span<const Topic> topics) {
  const auto* topic = std::ranges::lower_bound(topics, partition.topic, {}, &Topic::name);
  return topic != topics.end() && topic->name == partition.topic ? topic->id : "";
}

absl::StatusOr<Offsets> Locate(const LogPlace& place, absl::Span<const Partition> partitions,
                               Cluster& cluster) {
  Offsets offsets;
  switch (place.kind) {
    case LogPlace::Kind::kEarliest:
      return cluster.OffsetsAt(partitions, Edge::kEarliest);
    case LogPlace::Kind::kLatest:
      return cluster.OffsetsAt(partitions, Edge::kReadable);
    case LogPlace::Kind::kGroup:
      return TakeOver(place.group, partitions, cluster);
    case LogPlace::Kind::kTime: {
      // The ends come first, so that a record that arrives in between is not passed over.
      ASSIGN_OR_RETURN(Offsets ends, cluster.OffsetsAt(partitions, Edge::kReadable));
      ASSIGN_OR_RETURN(offsets, cluster.OffsetsAt(partitions, place.time));
      offsets.merge(ends);
      return offsets;
    }
    case LogPlace::Kind::kOffset:
      for (const Partition& partition : partitions) offsets[partition] = place.offset;
      return offsets;
  }
  std::unreachable();
}

absl::StatusOr<Offsets> LocateInLog(const LogPlace& place, absl::Span<const Partition> partitions,
                                    Cluster& cluster) {
  ASSIGN_OR_RETURN(const Offsets earliest, cluster.OffsetsAt(partitions, Edge::kEarliest));
  ASSIGN_OR_RETURN(Offsets found, Locate(place, partitions, cluster));
  ASSIGN_OR_RETURN(const Offsets ends, cluster.OffsetsAt(partitions, Edge::kEnd));
  for (const auto& [partition, offset] : found) {
    if (offset >= earliest.at(partition) && offset <= ends.at(partition)) continue;
    return BadData("offset ", offset, " is outside ", partition, ", which runs from ",
                   earliest.at(partition), " to ", ends.at(partition));
  }
  return found;
}

absl::StatusOr<std::vector<Position>> FirstPositions(const ConnectorConfig& config,
                                                     absl::Span<const Topic> topics,
                                                     Cluster& cluster) {
  const std::vector<Partition> partitions = PartitionsOf(topics);
  // A takeover happens once, so its key is no consent to begin anew.
  const bool takes_over = config.start && config.start->kind == LogPlace::Kind::kGroup &&
                          config.start->group != config.group;
  if (!config.start || takes_over) {
    ASSIGN_OR_RETURN(const Offsets mirrored, cluster.GroupOffsets(config.group, partitions));
    if (!mirrored.empty()) {
      return NeedsOperator("group ", config.group,
                           " has offsets, but the sink has no ledger named ", config.ledger.name,
                           ". If the ledger was lost or the connector points at the wrong server, "
                           "mend that. To begin anew, "
                           "set start to earliest, latest or group:",
                           config.group);
    }
  }
  ASSIGN_OR_RETURN(const Offsets starts, Locate(config.start.value_or({}), partitions, cluster));
  std::vector<Position> positions;
  for (const auto& [partition, next] : starts)
    positions.push_back({partition, TopicIdOf(partition, topics), next});
  return positions;
}

std::vector<Position> PositionsIn(const LedgerState& state, absl::Span<const Topic> topics) {
  std::vector<Position> positions;
  for (const Partition& partition : PartitionsOf(topics)) {
    if (const Ownership* stored = state.Find(partition)) positions.push_back(stored->position);
  }
  return positions;
}

bool IsRecreated(const Position& position, absl::Span<const Topic> topics) {
  const std::string id = TopicIdOf(position.partition, topics);
  return !id.empty() && !position.topic_id.empty() && id != position.topic_id;
}

absl::Status CheckAgainstLog(absl::Span<const Position> positions, absl::Span<const Topic> topics,
                             Cluster& cluster) {
  std::vector<Partition> partitions;
  for (const Position& position : positions) {
    partitions.push_back(position.partition);
    if (!IsRecreated(position, topics)) continue;
    return NeedsOperator("topic ", position.partition.topic,
                         " was recreated, or this is another cluster: its ID is ",
                         TopicIdOf(position.partition, topics), ", but offset ", position.next,
                         " of ", position.partition, " was stored for ", position.topic_id,
                         "; to read the new topic, run: oncesink offsets reset FILE --topic ",
                         position.partition.topic, " --to earliest");
  }
  ASSIGN_OR_RETURN(const Offsets earliest, cluster.OffsetsAt(partitions, Edge::kEarliest));
  ASSIGN_OR_RETURN(const Offsets ends, cluster.OffsetsAt(partitions, Edge::kEnd));
  for (const Position& position : positions) {
    const Partition& partition = position.partition;
    const std::string reset = absl::StrCat(": oncesink offsets reset FILE --topic ",
                                           partition.topic, " --partition ", partition.index);
    if (position.next < earliest.at(partition)) {
      return NeedsOperator("offsets ", position.next, " to ",
                           std::to_underlying(earliest.at(partition)) - 1, " of ", partition,
                           " were deleted before they were read; to accept the gap and go on at ",
                           earliest.at(partition), ", run", reset, " --to earliest");
    }
    if (UnfinishedEnd(position) > ends.at(partition)) {
      return NeedsOperator(partition, " was truncated: it ends at offset ", ends.at(partition),
                           ", and the ledger is at ", UnfinishedEnd(position),
                           "; choose where to go on with", reset, " --to OFFSET --keep-ids");
    }
  }
  return absl::OkStatus();
}

}  // namespace oncesink
