#include "connector/repair/views.h"

#include "absl/strings/escaping.h"
#include "base/text.h"
#include "connector/source/log_places.h"

namespace oncesink {
namespace {

struct LogBounds {
  std::vector<Topic> topics;
  Offsets earliest, readable, end;
};

absl::StatusOr<LogBounds> AskKafka(const ConnectorConfig& config, Cluster& cluster) {
  LogBounds log;
  ASSIGN_OR_RETURN(const std::vector<std::string> names, WantedTopics(config, cluster));
  ASSIGN_OR_RETURN(log.topics, cluster.Describe(names));
  const std::vector<Partition> partitions = PartitionsOf(log.topics);
  ASSIGN_OR_RETURN(log.earliest, cluster.OffsetsAt(partitions, Edge::kEarliest));
  // In this order, a record that arrives in between cannot look like an open transaction.
  ASSIGN_OR_RETURN(log.end, cluster.OffsetsAt(partitions, Edge::kEnd));
  ASSIGN_OR_RETURN(log.readable, cluster.OffsetsAt(partitions, Edge::kReadable));
  return log;
}

std::string Note(const Position& position, const LogBounds& log) {
  const Partition& partition = position.partition;
  if (!log.end.contains(partition)) return "not among the connector's partitions now";
  if (IsRecreated(position, log.topics)) return "topic was recreated";
  if (position.next < log.earliest.at(partition)) return "unread records were deleted";
  if (position.next > std::max(log.end.at(partition), log.readable.at(partition)))
    return "log was truncated";
  if (position.has_replays()) return "dead letters wait to be replayed";
  const NextOffset readable = log.readable.at(partition);
  return position.next >= readable && readable < log.end.at(partition)
             ? "blocked by open transaction"
             : "";
}

Json PartitionJson(const Ownership& stored, const absl::StatusOr<LogBounds>& log) {
  const Position& position = stored.position;
  const bool measurable =
      log.ok() && log->readable.contains(position.partition) && !IsRecreated(position, log->topics);
  const std::string note = log.ok() ? Note(position, *log) : "";
  return {
      {"topic", position.partition.topic},
      {"partition", position.partition.index},
      {"position", position.next},
      {"lag",
       measurable ? Json(Distance(position.next, log->readable.at(position.partition))) : Json()},
      {"read", position.counts.read()},
      {"written", position.counts.written},
      {"duplicates", position.counts.duplicates},
      {"filtered", position.counts.filtered},
      {"rejected", position.counts.rejected},
      {"owner", stored.owner.empty() ? Json() : Json(stored.owner)},
      {"note", note.empty() ? Json() : Json(note)},
  };
}

// JSON holds only text, so other bytes come as base64, and a field beside them says so.
void AddBytes(Json& object, const std::string& name, std::optional<std::string_view> bytes) {
  const bool is_text = !bytes || IsUtf8(*bytes);
  object[name] = !bytes ? Json() : is_text ? Json(*bytes) : Json(absl::Base64Escape(*bytes));
  if (!is_text) object[name + "_encoding"] = "base64";
}

}  // namespace

absl::StatusOr<Json> ViewPartitions(const ConnectorConfig& config, Cluster& cluster, Ledger& ledger,
                                    absl::Status& lag_problem) {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, ledger.Read());
  Json partitions = Json::array();
  if (!state) return partitions;
  const absl::StatusOr<LogBounds> log = AskKafka(config, cluster);
  lag_problem = log.status();
  std::map<Partition, Json> rows;
  // A partition that is added later starts at its beginning.
  for (const auto& [partition, next] : log.ok() ? log->earliest : Offsets())
    (rows[partition] = PartitionJson({{partition, "", next}}, log))["note"] = "not read yet";
  for (const Ownership& stored : state->partitions) {
    if (!stored.position.is_retired() || config.Reads(stored.position.partition.topic))
      rows[stored.position.partition] = PartitionJson(stored, log);
  }
  for (auto& [partition, row] : rows) partitions.push_back(std::move(row));
  return partitions;
}

Json ViewSummary(const ConnectorConfig& config, const LetterSummary& summary) {
  Json kinds = Json::array();
  for (const auto& [kind, count, example] : summary.kinds)
    kinds.push_back({{"kind", kind}, {"count", count}, {"example", example}});
  return {{"connector", config.name}, {"total", summary.total}, {"kinds", kinds}};
}

absl::StatusOr<Json> ViewLetter(const ConnectorConfig& config, const DeadLetter& letter) {
  Json json = {{"topic", letter.partition.topic},
               {"partition", letter.partition.index},
               {"offset", letter.offset},
               {"reason", letter.reason}};
  AddBytes(json, "key", letter.key);
  AddBytes(json, "value", letter.value);
  json["headers"] = Json::array();
  ASSIGN_OR_RETURN(const std::vector<Header> headers, UnpackHeaders(letter.packed_headers));
  for (const Header& header : headers) {
    Json& entry = json["headers"].emplace_back();
    AddBytes(entry, "key", header.name);
    AddBytes(entry, "value", header.value);
  }
  json["timestamp"] = letter.timestamp_ms;
  json["rejected_at"] = TimeText(letter.rejected_ms);
  json["connector"] = config.name;
  return json;
}

}  // namespace oncesink
