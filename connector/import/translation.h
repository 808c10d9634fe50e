#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "connector/import/import.h"
#include "connector/json.h"

namespace oncesink::importer {

// One connector on its way from Connect's keys to ours. Each part of the importer takes the keys
// that it knows, so what is left in the end has not been translated.
struct Translation {
  // These remove the key. One that is blank counts as left out.
  std::optional<std::string> Take(std::string_view key);
  // It keeps white space, and may be empty.
  std::optional<std::string> TakeExactly(std::string_view key);
  std::string TakeWord(std::string_view key, std::string_view otherwise);
  bool TakeFlag(std::string_view key, bool otherwise = false);
  std::vector<std::string> TakeList(std::string_view key);
  // It takes a list such as "a=1, b=2".
  std::vector<std::pair<std::string, std::string>> TakePairs(std::string_view key, char between);
  std::optional<int64_t> TakeNumber(std::string_view key);
  void DropAll(std::string_view prefix);

  void Lose(std::string_view key, std::string_view why);
  void Note(std::string_view key, std::string_view text);
  void AddStep(Json step) { steps.push_back(std::move(step)); }
  bool has_envelope() const { return connector.contains("envelope"); }

  ConnectConfig keys;
  std::vector<std::string> topics;  // It is empty with topics.regex.
  Json connector;
  Json steps = Json::array();
  Json sink;
  Imported result;
  bool is_unwrapped = false;   // ExtractNewRecordState has said that records are change events.
  bool sink_deletes = true;    // It would delete for a tombstone.
  bool hides_deletes = false;  // Neither a delete event nor its tombstone reaches the sink.
};

// A kind of Connect sink.
struct SinkTranslator {
  // It runs before the transforms are translated, and may set what they depend on.
  void (*prepare)(Translation&) = nullptr;
  absl::Status (*translate)(Translation&) = nullptr;
  // These two are RE2 patterns. The first has the keys that change nothing in the sink's data.
  std::string_view moot_keys;
  // The sink acts on these, so one that is left is lost. It ignores any other.
  std::string_view effective_keys;
};

// Each is in the file of its sink.
SinkTranslator ConfluentJdbc();
SinkTranslator DebeziumJdbc();
SinkTranslator AivenHttp();
SinkTranslator ConfluentHttp();
SinkTranslator Redis();
SinkTranslator ClickHouse();
SinkTranslator ConfluentElasticsearch();
SinkTranslator AivenOpenSearch();
SinkTranslator ApacheIceberg();
SinkTranslator TabularIceberg();

// Returns the selector of a field of "value" or "key", or of a header for "headers".
std::string SelectorFor(std::string_view root, std::string_view name);
// Returns the template that copies what a selector picks, and gives null where there is nothing.
std::string OptionalHole(std::string_view selector);

}  // namespace oncesink::importer
