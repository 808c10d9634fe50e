// The commands that show what a ledger holds.

#include "absl/strings/escaping.h"
#include "base/text.h"
#include "connector/cli/clients.h"
#include "connector/cli/commands.h"
#include "connector/cli/table.h"
#include "connector/source/log_places.h"
#include "nlohmann/json.hpp"

namespace oncesink::cli {
namespace {

using Json = nlohmann::ordered_json;

void PrintJson(const Json& json) {
  absl::PrintF("%s\n", json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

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

void PrintStatus(const ConnectorConfig& config, const Json& partitions) {
  if (partitions.empty()) {
    absl::PrintF("%s: has not run yet\n", config.name);
    return;
  }
  std::vector<Row> rows(1);
  for (const auto& [name, value] : partitions[0].items())
    rows[0].push_back(absl::AsciiStrToUpper(name));
  for (const Json& partition : partitions) {
    Row& row = rows.emplace_back();
    for (const Json& value : partition) {
      row.push_back(value.is_string() ? Printable(value.get<std::string>(), 300)
                    : value.is_null() ? "-"
                                      : value.dump());
    }
  }
  absl::PrintF("%s:\n", config.name);
  PrintTable(rows);
  if (config.dedup.sharing() != ScopeKind::kPartition) {
    absl::PrintF(
        "With dedup.scope %s, one worker reads a whole scope and others stand by; scope partition "
        "spreads the work.\n",
        config.dedup.recipe().scope);
  }
}

// JSON holds only text, so other bytes come as base64, and a field beside them says so.
void AddBytes(Json& object, const std::string& name, std::optional<std::string_view> bytes) {
  const bool is_text = !bytes || IsUtf8(*bytes);
  object[name] = !bytes ? Json() : is_text ? Json(*bytes) : Json(absl::Base64Escape(*bytes));
  if (!is_text) object[name + "_encoding"] = "base64";
}

absl::Status PrintLetterJson(const ConnectorConfig& config, const DeadLetter& letter) {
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
  json["rejected_at"] = absl::FormatTime(
      "%Y-%m-%dT%H:%M:%E3SZ", absl::FromUnixMillis(letter.rejected_ms), absl::UTCTimeZone());
  json["connector"] = config.name;
  PrintJson(json);
  return absl::OkStatus();
}

}  // namespace

absl::Status Status(const ConnectorConfig& config, bool json) {
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config));
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, clients.sink->ledger().Read());
  Json partitions = Json::array();
  if (state) {
    const absl::StatusOr<LogBounds> log = AskKafka(config, *clients.cluster);
    if (!log.ok()) Log(config.name).Warning("lag is unknown: ", log.status().message());
    for (const Ownership& stored : state->partitions)
      partitions.push_back(PartitionJson(stored, log));
  }
  if (json) {
    PrintJson({{"connector", config.name},
               {"scope", config.dedup.recipe().scope},
               {"partitions", partitions}});
  } else {
    PrintStatus(config, partitions);
  }
  return absl::OkStatus();
}

absl::Status ListDeadLetters(const ConnectorConfig& config, bool json,
                             const std::string& only_record) {
  int64_t count = 0;
  RETURN_IF_ERROR(config.MakeSink()->ledger().ForEachDeadLetter([&](const DeadLetter& letter) {
    const std::string place = absl::StrCat(letter.partition, ":", letter.offset);
    if (!only_record.empty() && place != only_record) return absl::OkStatus();
    ++count;
    if (json) return PrintLetterJson(config, letter);
    absl::PrintF("%s  %s\n    %s\n", place, Printable(letter.reason, 2000),
                 letter.value ? Printable(*letter.value, 200) : "(tombstone)");
    return absl::OkStatus();
  }));
  if (!json) absl::PrintF("%s: %d dead letter%s\n", config.name, count, count == 1 ? "" : "s");
  return absl::OkStatus();
}

}  // namespace oncesink::cli
