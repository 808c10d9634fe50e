// Translates what all of Connect's sinks share, and leaves the rest to the sink's own translator.
#include "connector/import/import.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/regex.h"
#include "clients/kafka/settings.h"
#include "connector/import/references.h"
#include "connector/import/transforms.h"
#include "re2/re2.h"

namespace oncesink::importer {
namespace {

// They tune retries, logs and fetches, which work otherwise here and change no record.
constexpr LazyRE2 kMoot = {
    R"(errors\.(log\..*|retry\..*|deadletterqueue\..*)|config\.action\.reload|header\.converter|tasks\.max\.enforce)"
    R"(|(key|value)\.converter\.(schemas\.(enable|cache\..*)|enhanced\..*|connect\.meta\.data|auto\.register\.schemas)"
    R"(|.*subject\.name\.strategy|replace\.null\.with\.default|decimal\.format|use\.latest\.version))"
    R"(|consumer\.override\.(max\.poll\..*|isolation\.level|enable\.auto\.commit|.*fetch\..*|session\.timeout\.ms|heartbeat\.interval\.ms))"};
// Connect itself acts on these, whatever the sink.
constexpr LazyRE2 kOfConnect = {R"((key|value|header)\.converter\..*|consumer\.override\..*)"};

absl::StatusOr<SinkTranslator> TranslatorFor(Translation& t) {
  const std::string name = t.Take("connector.class").value_or("");
  if (name.empty())
    return BadData("connector.class: is required; give the config of one Kafka Connect connector");
  if (name.starts_with('"') || name.starts_with('\''))
    return BadData("connector.class: remove the quotes; in properties they are part of a value");
  const std::string_view kind =
      absl::StripSuffix(std::string_view(name).substr(name.rfind('.') + 1), "Connector");
  if (kind == "JdbcSink")
    return name.starts_with("io.debezium.") ? DebeziumJdbc() : ConfluentJdbc();
  const bool is_short = !name.contains('.');
  if (kind == "HttpSink" &&
      (name.starts_with("io.aiven.") || (is_short && t.keys.contains("http.url"))))
    return AivenHttp();
  if (kind == "HttpSink" && (name.starts_with("io.confluent.") || is_short)) return ConfluentHttp();
  if (kind == "RedisSink" && (name.starts_with("com.redis.") || is_short)) return Redis();
  if (kind == "ClickHouseSink" && (name.starts_with("com.clickhouse.") || is_short))
    return ClickHouse();
  if (kind == "ElasticsearchSink" && (name.starts_with("io.confluent.") || is_short))
    return ConfluentElasticsearch();
  // Aiven has spelled it in two ways.
  if ((kind == "OpensearchSink" || kind == "OpenSearchSink") &&
      (name.starts_with("io.aiven.") || is_short))
    return AivenOpenSearch();
  if (kind == "IcebergSink" && name.starts_with("org.apache.iceberg.")) return ApacheIceberg();
  if (kind == "IcebergSink" && name.starts_with("io.tabular.")) return TabularIceberg();
  if (kind == "IcebergSink" && is_short) {
    return BadData(
        "connector.class: write it with its package, since Apache's and Tabular's sinks keep their "
        "offsets in different groups");
  }
  return BadData(
      "connector.class: only a JdbcSinkConnector, the HttpSinkConnector of Aiven or Confluent, "
      "Confluent's ElasticsearchSinkConnector, Aiven's OpenSearchSinkConnector, and Redis's, "
      "ClickHouse's and Iceberg's own can be imported");
}

absl::Status TranslateSource(Translation& t) {
  const std::optional<std::string> name = t.Take("name");
  if (!name)
    return BadData("name: is required, since the sink's group is named after it; add --name");
  t.connector["name"] = *name;
  const auto is_name = [](const std::string& text) {
    return text.contains("${") || config::CheckName(text).ok();
  };
  if (!is_name(*name)) t.Lose("name", "choose one of letters, digits, '.', '_' and '-'");
  t.topics = t.TakeList("topics");
  const std::optional<std::string> regex = t.Take("topics.regex");
  if (t.topics.empty() == !regex)
    return BadData("topics: set exactly one of topics and topics.regex");
  if (regex) {
    t.connector["topics_regex"] = *regex;
  } else {
    t.connector["topics"] = t.topics;
  }
  if (!std::ranges::all_of(t.topics, is_name))
    t.Lose("topics", "has a name that Kafka does not allow");
  if (regex && !regex->contains("${") && !Regex::Parse(*regex).ok())
    t.Lose("topics.regex", "is not an RE2 pattern, which has no lookaround and no back references");
  t.connector["start"] =
      "group:" + t.Take("consumer.override.group.id").value_or("connect-" + *name);
  const std::string tasks = t.Take("tasks.max").value_or("1");
  if (int count = 0; absl::SimpleAtoi(tasks, &count)) {
    if (count > 1) t.connector["tasks"] = std::min(count, 64);
  } else if (config::IsReference(tasks)) {
    t.connector["tasks"] = tasks;
  } else {
    t.Lose("tasks.max", "is not a number");
  }
  return absl::OkStatus();
}

void TranslateRegistry(Translation& t, const std::string& converter) {
  const std::string key = converter + ".schema.registry.url";
  Json registry = {{"url", t.TakeList(key)}};
  if (registry["url"].empty()) return t.Lose(key, "is missing; add schema_registry.url");
  t.Take(converter + ".basic.auth.credentials.source");
  t.Take(converter + ".schema.registry.basic.auth.credentials.source");
  for (const char* name : {".basic.auth.user.info", ".schema.registry.basic.auth.user.info"}) {
    const std::optional<std::string> login = t.Take(converter + name);
    if (!login) continue;
    static constexpr LazyRE2 kUserAndPassword = {R"(((?:\$\{[^}]*\}|[^:$]|\$[^{:])*):(.*))"};
    std::string user;
    std::string password;
    if (!RE2::FullMatch(*login, *kUserAndPassword, &user, &password))
      t.Lose(converter + name, "write the user and the password apart, in schema_registry.auth");
    registry["auth"] = {{"user", user}, {"password", password}};
  }
  if (t.connector.value("schema_registry", registry)["url"] != registry["url"])
    t.Lose(key, "keys and values must share one registry");
  t.connector["schema_registry"].update(registry);
}

void TranslateConverter(Translation& t, const std::string& part) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kFormats = {
      {{"StringConverter", "text"},
       {"ByteArrayConverter", "bytes"},
       {"IntegerConverter", "int"},
       {"LongConverter", "long"}}};
  const std::string key = part + ".converter";
  const std::string converter = t.Take(key).value_or("");
  const std::string_view kind = std::string_view(converter).substr(converter.rfind('.') + 1);
  const auto* format = std::ranges::find(kFormats, kind, [](const auto& own) { return own.first; });
  if (converter.empty()) {
    t.Note(key,
           "is left to Connect's worker; JSON is assumed, and Avro or Protobuf would need "
           "schema_registry.url");
  } else if (format != kFormats.end()) {
    t.connector["format"][part] = format->second;
  } else if (converter.starts_with("io.confluent.") &&
             (kind == "AvroConverter" || kind == "ProtobufConverter" ||
              kind == "JsonSchemaConverter")) {
    return TranslateRegistry(t, key);
  } else if (kind != "JsonConverter") {
    t.Lose(key,
           "only JSON, String, ByteArray, Integer, Long and Confluent's Avro, Protobuf and JSON "
           "Schema converters have counterparts");
  }
  // Only a registry's converters read its keys. With none named, the worker's settings count.
  t.DropAll(key + ".schema.registry.");
  t.DropAll(key + ".basic.auth.");
}

void TranslateErrors(Translation& t) {
  t.connector["errors"]["on_reject"] =
      t.TakeWord("errors.tolerance", "none") == "all" ? "dead_letter" : "stop";
  if (const std::optional<std::string> topic = t.Take("errors.deadletterqueue.topic.name"))
    t.connector["errors"]["topic"] = *topic;
}

void TranslateConsumer(Translation& t) {
  constexpr std::string_view kReset = "consumer.override.auto.offset.reset";
  if (t.TakeWord(kReset, "earliest") != "earliest")
    t.Note(kReset, "a partition for which the group has no offset is read from its start");
  const config::Type<kafka::Properties> type = kafka::PropertiesType();
  std::erase_if(t.keys, [&](const auto& entry) {
    std::string_view name = entry.first;
    if (!absl::ConsumePrefix(&name, "consumer.override.") || RE2::FullMatch(entry.first, *kMoot))
      return false;
    const config::Node property = {
        .kind = config::Node::Kind::kObject,
        .children = {{config::Node::Kind::kString, std::string(name), entry.second}}};
    config::Problems problems;
    const bool is_deferred = entry.second.contains("${") && !name.ends_with("jaas.config");
    if (is_deferred || type.parse({property, "", problems})) {
      t.connector["kafka"][name] = entry.second;
    } else {
      t.Lose(entry.first,
             "librdkafka has no such property or value; a JAAS config becomes sasl.username and "
             "sasl.password, and a trust store ssl.ca.location");
    }
    return true;
  });
}

void ReportWhatIsLeft(Translation& t, const SinkTranslator& translator) {
  const RE2 moot(translator.moot_keys);
  const RE2 effective(translator.effective_keys);
  for (const auto& [key, value] : t.keys) {
    if (value.empty() || RE2::FullMatch(key, *kMoot) || RE2::FullMatch(key, moot)) continue;
    if (RE2::FullMatch(key, *kOfConnect) || RE2::FullMatch(key, effective)) {
      t.Lose(key, "has no counterpart");
    } else {
      t.Note(key, "is left out, since the sink is not known to read it");
    }
  }
}

absl::StatusOr<Imported> Translate(Translation t) {
  ASSIGN_OR_RETURN(const SinkTranslator translator, TranslatorFor(t));
  TranslateReferences(t);
  RETURN_IF_ERROR(TranslateSource(t));
  TranslateConverter(t, "key");
  TranslateConverter(t, "value");
  if (translator.prepare != nullptr) translator.prepare(t);
  TranslateTransforms(t);
  TranslateErrors(t);
  RETURN_IF_ERROR(translator.translate(t));
  TranslateConsumer(t);
  ReportWhatIsLeft(t, translator);
  t.Note("dedup", "add its id and ttl, to also drop the copies that producers have sent");
  if (!t.steps.empty()) t.connector["transform"] = t.steps;
  t.connector["sink"] = t.sink;
  const Json file = {{"kafka", {{"bootstrap.servers", "${env:KAFKA_BOOTSTRAP}"}}},
                     {"connectors", Json::array({t.connector})}};
  t.result.worker_file = Dump(file, 2) + "\n";
  return std::move(t.result);
}

}  // namespace
}  // namespace oncesink::importer

namespace oncesink {

absl::StatusOr<Imported> ImportSink(ConnectConfig keys) {
  return importer::Translate({.keys = std::move(keys)});
}

}  // namespace oncesink
