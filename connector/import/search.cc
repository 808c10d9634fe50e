// Confluent's sink for Elasticsearch, and Aiven's for OpenSearch.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "connector/import/translation.h"
#include "re2/re2.h"

namespace oncesink::importer {
namespace {

absl::Status TranslateSearchServer(Translation& t, std::string_view type) {
  const std::vector<std::string> urls = t.TakeList("connection.url");
  if (urls.empty()) return BadData("connection.url: is required");
  t.sink = {{"type", type}, {"url", urls.size() == 1 ? Json(urls[0]) : Json(urls)}};
  if (const auto user = t.Take("connection.username")) {
    t.sink["auth"] = {{"user", *user}};
    if (const auto password = t.Take("connection.password")) t.sink["auth"]["password"] = *password;
  }
  if (t.has_envelope()) t.connector["on_truncate"] = "ignore";
  return absl::OkStatus();
}

// Connect puts a topic's name into lower case, unless the topic has an index of its own.
void NameIndexes(Translation& t, std::string_view mapping_key, const std::string& name) {
  const auto mapping = t.TakePairs(mapping_key, ':');
  for (const auto& [topic, index] : mapping) {
    t.AddStep({{"type", "topic"}, {"matches", RE2::QuoteMeta(topic)}, {"to", index}});
    if (topic != index &&
        std::ranges::contains(mapping, index, [](auto& own) { return own.first; }))
      t.Lose(mapping_key, "an index has the name of another topic; use two connectors");
  }
  if (!mapping.empty()) return;
  t.sink["index"] = name;
  if (!name.contains("{{topic}}")) return;
  Json capitals = Json::object();
  for (const std::string& topic : t.topics) {
    for (const char c : topic) {
      if (absl::ascii_isupper(c) && !topic.contains("${"))
        capitals[std::string(1, c)] = std::string(1, absl::ascii_tolower(c));
    }
  }
  if (t.topics.empty() ||
      std::ranges::contains(t.steps, "topic", [](auto& step) { return step["type"]; }))
    t.Note("index", "a topic with capitals needs a topic step that replaces them");
  if (!capitals.empty()) t.AddStep({{"type", "topic"}, {"replace", capitals}});
}

// Returns whether a document's ID is its record's key.
bool TakeKeyIsId(Translation& t) {
  const bool ignores_all = t.TakeFlag("key.ignore");
  const std::vector<std::string> some = t.TakeList("topic.key.ignore");
  if (ignores_all || some.empty()) return !ignores_all;
  const auto is_listed = [&](const std::string& topic) {
    return std::ranges::contains(some, topic);
  };
  if (!t.topics.empty() && std::ranges::all_of(t.topics, is_listed)) return false;
  t.Lose("topic.key.ignore", "sink.id holds for all of a connector's topics; use two connectors");
  return true;
}

void TranslateDocuments(Translation& t, bool is_stream, bool is_upsert, bool key_is_id) {
  if (is_upsert || is_stream) t.sink["mode"] = is_upsert ? "update" : "create";
  if (key_is_id) {
    t.sink["id"] = "{{key}}";
  } else if (!is_stream) {
    t.sink["id"] = "{{topic}}+{{partition}}+{{offset}}";
  }
  const bool deletes = t.sink_deletes && !t.hides_deletes && key_is_id && !is_stream;
  t.sink["on_tombstone"] = deletes ? "delete" : "ignore";
  if (t.TakeWord("behavior.on.malformed.documents", "fail") != "fail" ||
      t.TakeFlag("drop.invalid.message"))
    t.connector["errors"]["on_reject"] = "dead_letter";
  t.Take("drop.invalid.message");
  t.Take("topic.schema.ignore");
  if (!t.TakeFlag("schema.ignore"))
    t.Note("schema.ignore",
           "no mapping is made from a schema, and times are written as ISO 8601; give a new index "
           "its mapping by a template");
  if (!t.TakeFlag("compact.map.entries", true))
    t.Lose("compact.map.entries", "a map is always written as an object");
}

absl::Status TranslateElasticsearch(Translation& t) {
  RETURN_IF_ERROR(TranslateSearchServer(t, "elasticsearch"));
  const std::string usage = t.TakeWord("external.resource.usage", "disabled");
  const std::string type = t.TakeWord("data.stream.type", "none");
  const std::string dataset = t.Take("data.stream.dataset").value_or("");
  const std::string space = absl::StrReplaceAll(
      t.Take("data.stream.namespace").value_or("${topic}"), {{"${topic}", "{{topic}}"}});
  const bool names_stream = usage == "disabled" && type != "none" && !dataset.empty();
  const bool is_stream = names_stream || usage.ends_with("datastream");
  NameIndexes(t, "topic.to.external.resource.mapping",
              names_stream ? absl::StrCat(type, "-", dataset, "-", space) : "{{topic}}");
  const std::vector<std::string> times = t.TakeList("data.stream.timestamp.field");
  if (is_stream && times.empty())
    t.AddStep(
        {{"type", "set"}, {"fields", {{SelectorFor("value", "@timestamp"), "{{timestamp}}"}}}});
  // The first field that a record has counts, so it is set last.
  for (auto name = times.rbegin(); is_stream && name != times.rend(); ++name) {
    const std::string field = SelectorFor("value", *name);
    t.AddStep({{"type", "set"},
               {"filter", Json::array({{{"field", field}, {"exists", true}}})},
               {"fields", {{SelectorFor("value", "@timestamp"), "{{" + field + "}}"}}}});
  }
  const bool is_upsert = t.TakeWord("write.method", "insert") == "upsert";
  const bool key_is_id = TakeKeyIsId(t);
  TranslateDocuments(t, is_stream, is_upsert, !t.TakeFlag("use.autogenerated.ids") && key_is_id);
  if (const auto header = t.Take("external.version.header"); header && !is_stream && !is_upsert)
    t.sink["version"] = SelectorFor("headers", *header);
  const std::optional<std::string> port = t.Take("proxy.port");
  if (const auto host = t.Take("proxy.host"))
    t.sink["proxy"] = absl::StrCat("http://", *host, ":", port.value_or("8080"));
  return absl::OkStatus();
}

void TranslateAivenAccess(Translation& t) {
  if (t.TakeFlag("connection.trust.all.certificates")) t.sink["tls"]["verify"] = false;
  const std::optional<std::string> region = t.Take("aws.region");
  if (!region) return;
  t.sink["auth"] = {{"type", "aws_sigv4"},
                    {"service", t.Take("aws.service.signing.name").value_or("es")},
                    {"region", *region}};
  for (const auto& [theirs, ours] : {std::pair{"aws.access_key_id", "access_key_id"},
                                     {"aws.secret_access_key", "secret_access_key"},
                                     {"aws.sts.role.arn", "role_arn"}}) {
    if (const auto value = t.Take(theirs)) t.connector["aws"][ours] = *value;
  }
}

void TranslateAivenRouting(Translation& t) {
  const std::string type = t.TakeWord("routing.type", "none");
  const std::string pointer = t.Take("routing.type.record.value.path").value_or("");
  if (type == "key") t.sink["routing"] = "{{key}}";
  if (type != "value") return;
  std::string selector = "value";
  for (const std::string_view step : absl::StrSplit(pointer, '/', absl::SkipEmpty())) {
    if (std::ranges::all_of(step, absl::ascii_isdigit))
      t.Lose("routing.type.record.value.path",
             "a number may be a field or an item; set sink.routing");
    selector = SelectorFor(selector, absl::StrReplaceAll(step, {{"~1", "/"}, {"~0", "~"}}));
  }
  t.sink["routing"] = "{{" + selector + "}}";
}

absl::Status TranslateOpenSearch(Translation& t) {
  RETURN_IF_ERROR(TranslateSearchServer(t, "opensearch"));
  TranslateAivenAccess(t);
  TranslateAivenRouting(t);
  const bool is_existing_stream = t.TakeWord("existing.resource.type", "none") == "data_stream";
  const bool is_stream = t.TakeFlag("data.stream.enabled") || is_existing_stream;
  const std::optional<std::string> prefix = t.Take("data.stream.prefix");
  NameIndexes(t, "topic.to.existing.resource.mapping",
              is_stream && prefix ? *prefix + "-{{topic}}" : "{{topic}}");
  if (t.Take("data.stream.timestamp.field").value_or("@timestamp") == "@timestamp" && is_stream)
    t.AddStep(
        {{"type", "default"}, {"fields", {{SelectorFor("value", "@timestamp"), "{{timestamp}}"}}}});
  if (is_stream)
    t.Note("data.stream.enabled", "no index template is made; a new data stream needs one");
  const bool has_key_strategy = t.TakeWord("key.ignore.id.strategy", "") == "record.key";
  const bool is_upsert = t.TakeWord("index.write.method", "insert") == "upsert";
  TranslateDocuments(t, is_stream, is_upsert, TakeKeyIsId(t) || has_key_strategy);
  return absl::OkStatus();
}

void NoteWhetherNullDeletes(Translation& t) {
  t.sink_deletes = t.TakeWord("behavior.on.null.values", "") == "delete";
}

constexpr std::string_view kMootForSearch =
    R"(batch\.size|bulk\.size\.bytes|max\.(in\.flight\.requests|buffered\.records|retries)|linger\.ms)"
    R"(|flush\..*|retry\.backoff\.ms|.*\.timeout\.ms|max\.connection\.idle\.time\.ms|type\.name)"
    R"(|connection\.compression|behavior\.on\.version\.conflict|elastic\.security\.protocol)"
    R"(|max\.external\.resource\.mappings|data\.streams\.existing\.index\.template\.name)"
    R"(|aws\.sts\.role\.session\..*)";

}  // namespace

SinkTranslator ConfluentElasticsearch() {
  return {NoteWhetherNullDeletes, TranslateElasticsearch, kMootForSearch,
          R"(elastic\.https\..*|kerberos\..*|proxy\..*|topic\.index\.map)"};
}

SinkTranslator AivenOpenSearch() {
  return {NoteWhetherNullDeletes, TranslateOpenSearch, kMootForSearch,
          R"(connection\.ssl\..*|aws\..*)"};
}

}  // namespace oncesink::importer
