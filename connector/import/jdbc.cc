#include "connector/import/jdbc.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/regex.h"
#include "clients/kafka/settings.h"
#include "clients/postgres/settings.h"
#include "connector/json.h"
#include "re2/re2.h"

namespace oncesink {
namespace {

// They tune retries, pools, logs and batches, which work otherwise here and change no row.
constexpr LazyRE2 kMoot = {
    R"(max\.retries|retry\.backoff\.ms|flush\..*|connection\.(attempts|backoff\.ms|restart\.on\.errors|pool\..*|provider))"
    R"(|errors\.(log\..*|retry\..*|deadletterqueue\..*)|batch\.size|table\.types|dialect\.(name|postgres\.unnest\..*))"
    R"(|use\.reduction\.buffer|quote\.(sql\.)?identifiers|config\.action\.reload|header\.converter|tasks\.max\.enforce)"
    R"(|(key|value)\.converter\.(schemas\.enable|enhanced\..*|connect\.meta\.data|auto\.register\.schemas|.*subject\.name\.strategy))"
    R"(|consumer\.override\.(max\.poll\..*|isolation\.level|enable\.auto\.commit|.*fetch\..*|session\.timeout\.ms|heartbeat\.interval\.ms))"};

class Translator {
 public:
  Translator(ConnectConfig keys, bool is_debezium)
      : keys_(std::move(keys)), is_debezium_(is_debezium) {}

  absl::StatusOr<Imported> Translate() && {
    CheckReferences();
    RETURN_IF_ERROR(Source());
    Converter("key");
    Converter("value");
    Transforms();
    Errors();
    RETURN_IF_ERROR(Connection());
    Table();
    Writes();
    Key();
    Consumer();
    for (const auto& [key, value] : keys_) {
      if (!value.empty() && !RE2::FullMatch(key, *kMoot)) Lose(key, Advice(key));
    }
    result_.notes.emplace_back(
        "dedup: add its id and ttl, to also drop the copies that producers have sent");
    connector_["sink"] = sink_;
    result_.worker_file = Dump({{"kafka", {{"bootstrap.servers", "${env:KAFKA_BOOTSTRAP}"}}},
                                {"connectors", Json::array({connector_})}},
                               2) +
                          "\n";
    return std::move(result_);
  }

 private:
  std::optional<std::string> Take(std::string_view key) {
    const auto found = keys_.find(key);
    if (found == keys_.end()) return std::nullopt;
    const std::string value(absl::StripAsciiWhitespace(keys_.extract(found).mapped()));
    return value.empty() ? std::nullopt : std::optional(value);
  }
  // By Confluent's name or by Debezium's.
  std::string_view Named(std::string_view confluent, std::string_view debezium) const {
    return is_debezium_ ? debezium : confluent;
  }
  std::string TakeWord(std::string_view key, const char* otherwise) {
    return absl::AsciiStrToLower(Take(key).value_or(otherwise));
  }
  bool TakeFlag(std::string_view key) {
    const std::string word = TakeWord(key, "false");
    if (word != "true" && word != "false") Lose(key, "is neither true nor false");
    return word == "true";
  }
  std::vector<std::string> TakeList(std::string_view key) {
    std::vector<std::string> items =
        absl::StrSplit(Take(key).value_or(""), ',', absl::SkipWhitespace());
    for (std::string& item : items) absl::StripAsciiWhitespace(&item);
    return items;
  }
  void Lose(std::string_view key, std::string_view why) {
    result_.not_carried.push_back(absl::StrCat(key, ": ", why));
  }

  static std::string_view Advice(std::string_view key) {
    if (key == "fields.whitelist" || key.starts_with("field."))
      return "give the table only the columns that you want, and set sink.on_unknown_field to "
             "ignore";
    if (key.starts_with("timestamp.")) return "name each column's unit in sink.time_units";
    return "has no counterpart";
  }

  void CheckReferences() {
    static constexpr LazyRE2 kOfProvider = {R"(\$\{(\w+):([^}]*)\})"};
    for (const auto& [key, value] : keys_) {
      std::string provider;
      std::string place;
      if (RE2::PartialMatch(value, *kOfProvider, &provider, &place) &&
          (provider != "env" || place.contains(':')))
        Lose(key,
             "uses one of Connect's config providers; write ${env:NAME}, or ${file:PATH} for a "
             "file that holds only the value");
    }
  }

  absl::Status Source() {
    const std::optional<std::string> name = Take("name");
    if (!name) return BadData("name: is required, since the sink's group is named after it");
    connector_["name"] = *name;
    if (!config::CheckName(*name).ok())
      Lose("name", "choose one of letters, digits, '.', '_' and '-'");
    topics_ = TakeList("topics");
    const std::optional<std::string> regex = Take("topics.regex");
    if (topics_.empty() == !regex)
      return BadData("topics: set exactly one of topics and topics.regex");
    regex ? connector_["topics_regex"] = *regex : connector_["topics"] = topics_;
    if (regex && !Regex::Parse(*regex).ok())
      Lose("topics.regex", "is not an RE2 pattern, which has no lookaround and no back references");
    connector_["start"] =
        "group:" + Take("consumer.override.group.id").value_or("connect-" + *name);
    int tasks = 1;
    if (!absl::SimpleAtoi(Take("tasks.max").value_or("1"), &tasks))
      Lose("tasks.max", "is not a number");
    if (tasks > 1) connector_["tasks"] = std::min(tasks, 64);
    return absl::OkStatus();
  }

  void Converter(const std::string& part) {
    const std::string key = part + ".converter";
    const std::string converter = Take(key).value_or("");
    const std::string_view kind = std::string_view(converter).substr(converter.rfind('.') + 1);
    if (converter.empty()) {
      result_.notes.push_back(key +
                              ": is left to Connect's worker; JSON is assumed, and Avro or "
                              "Protobuf would need schema_registry.url");
    } else if (kind == "StringConverter" || kind == "ByteArrayConverter") {
      connector_["format"][part] = kind == "StringConverter" ? "text" : "bytes";
    } else if (converter.starts_with("io.confluent.") &&
               (kind == "AvroConverter" || kind == "ProtobufConverter" ||
                kind == "JsonSchemaConverter")) {
      Registry(key);
    } else if (kind != "JsonConverter") {
      Lose(key,
           "only JSON, String, ByteArray and Confluent's Avro, Protobuf and JSON Schema converters "
           "have counterparts");
    }
  }

  void Registry(const std::string& converter) {
    const std::string key = converter + ".schema.registry.url";
    Json registry = {{"url", TakeList(key)}};
    if (registry["url"].empty()) return Lose(key, "is missing; add schema_registry.url");
    Take(converter + ".basic.auth.credentials.source");
    for (const char* name : {".basic.auth.user.info", ".schema.registry.basic.auth.user.info"}) {
      const std::optional<std::string> login = Take(converter + name);
      if (!login) continue;
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(*login, absl::MaxSplits(':', 1));
      if (parts.first.contains("${"))
        Lose(converter + name, "write the user and the password apart, in schema_registry.auth");
      registry["auth"] = {{"user", parts.first}, {"password", parts.second}};
    }
    if (connector_.value("schema_registry", registry)["url"] != registry["url"])
      Lose(key, "keys and values must share one registry");
    connector_["schema_registry"].update(registry);
  }

  void Transforms() {
    bool unwraps = false;
    for (const std::string& name : TakeList("transforms")) {
      const std::string prefix = absl::StrCat("transforms.", name, ".");
      const std::string type = Take(prefix + "type").value_or("");
      if (type.ends_with(".ExtractNewRecordState") && !keys_.contains(prefix + "predicate")) {
        unwraps = true;
        Unwrap(prefix);
        continue;
      }
      Lose(absl::StrCat("transforms.", name),
           absl::StrCat("the transform ", type.substr(type.rfind('.') + 1),
                        " has no counterpart; sink.table, sink.columns and filter do much of what "
                        "transforms do"));
      std::erase_if(keys_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
    }
    for (const std::string& name : TakeList("predicates"))
      std::erase_if(keys_, [&](const auto& entry) {
        return entry.first.starts_with(absl::StrCat("predicates.", name, "."));
      });
    if (!unwraps && !is_debezium_) return;
    connector_["envelope"] = "debezium";
    if (!unwraps)
      result_.notes.emplace_back(
          "envelope: records are taken for Debezium's change events; remove it if they are flat");
    if (TakeFlag("truncate.enabled")) {
      Lose("truncate.enabled",
           "a truncate stops the connector, since other partitions may be ahead of it");
    } else {
      connector_["on_truncate"] = "ignore";
    }
  }

  // With delete.enabled, deletes are applied in every mode but those that hide or rewrite them.
  void Unwrap(const std::string& prefix) {
    const std::string newer = TakeWord(prefix + "delete.tombstone.handling.mode", "");
    const std::string older = TakeWord(prefix + "delete.handling.mode", "");
    const std::string drops = TakeWord(prefix + "drop.tombstones", "");
    if (newer.starts_with("rewrite") || older == "rewrite")
      Lose(prefix + (newer.empty() ? "delete.handling.mode" : "delete.tombstone.handling.mode"),
           "use sink.soft_delete in place of a __deleted field");
    hides_deletes_ = newer == "drop" || (newer.empty() && drops == "true" && older != "none");
  }

  void Errors() {
    connector_["errors"]["on_reject"] =
        TakeWord("errors.tolerance", "none") == "all" ? "dead_letter" : "stop";
    if (const std::optional<std::string> topic = Take("errors.deadletterqueue.topic.name"))
      connector_["errors"]["topic"] = *topic;
  }

  absl::Status Connection() {
    const std::optional<std::string> url = Take("connection.url");
    if (!url) return BadData("connection.url: is required");
    if (!url->starts_with("jdbc:postgresql:") && !url->starts_with("${"))
      return BadData("connection.url: only a sink into Postgres can be imported");
    sink_ = {{"type", "postgres"}, {"url", *url}};
    if (!url->contains("${") && !postgres::ToLibpqUrl(*url).ok())
      Lose("connection.url", postgres::ToLibpqUrl(*url).status().message());
    if (const auto user = Take(Named("connection.user", "connection.username")))
      sink_["user"] = *user;
    if (const auto password = Take("connection.password")) sink_["password"] = *password;
    return absl::OkStatus();
  }

  // A dot that fills a hole is part of the name here. Confluent's sink takes it for the end of a
  // schema, and Debezium's for an underscore.
  std::string TableFor(const std::string& format, const std::string& topic) const {
    const std::string name = absl::StrReplaceAll(
        format, {{"${topic}", is_debezium_ ? absl::StrReplaceAll(topic, {{".", "_"}}) : topic}});
    const std::vector<std::string> parts = absl::StrSplit(name, '.');
    return parts.size() > 2 ? absl::StrCat(parts[parts.size() - 2], ".", parts.back()) : name;
  }

  void Table() {
    const std::string_view key =
        keys_.contains("collection.name.format") ? "collection.name.format" : "table.name.format";
    const std::string format = Take(key).value_or("${topic}");
    const std::string table =
        absl::StrReplaceAll(format, {{"${topic}", "{{topic}}"},
                                     {"${source.schema}", "{{envelope.source.schema}}"},
                                     {"${source.table}", "{{envelope.source.table}}"}});
    sink_["table"] = table;
    if (table.contains("${"))
      Lose(key, "only ${topic}, ${source.schema} and ${source.table} have counterparts");
    const bool folds = is_debezium_ ? !TakeFlag("quote.identifiers")
                                    : TakeWord("quote.sql.identifiers", "always") == "never";
    if (folds)
      result_.notes.emplace_back(
          "identifiers: Connect left them unquoted, and so in lower case. Such tables and columns "
          "are found, but new ones keep the case of their names");
    if (!format.contains("${topic}")) return;
    for (const std::string& topic : topics_) {
      if (topic.contains('.')) sink_["tables"][topic]["table"] = TableFor(format, topic);
    }
    if (!topics_.empty()) return;
    const std::string problem =
        "a dot in a topic's name stays in its table's name here; name the table by parts, as in "
        "{{topic[2]}}, or list the topics in sink.tables";
    if (is_debezium_ || connector_["topics_regex"].get<std::string>().contains("\\.")) {
      Lose(key, problem);
    } else {
      result_.notes.push_back(absl::StrCat(key, ": ", problem));
    }
  }

  void Writes() {
    const std::string mode = TakeWord("insert.mode", "insert");
    if (mode != "insert" && mode != "upsert" && mode != "update" && mode != "multi")
      Lose("insert.mode", "is not insert, upsert or update");
    sink_["mode"] = mode == "upsert" || mode == "update" ? mode : "insert";
    if (mode == "update") sink_["on_no_rows"] = "ignore";
    sink_["on_tombstone"] = TakeFlag("delete.enabled") && !hides_deletes_ ? "delete" : "ignore";
    const bool evolves =
        is_debezium_ ? TakeWord("schema.evolution", "none") == "basic" : TakeFlag("auto.evolve");
    if (is_debezium_ ? evolves : TakeFlag("auto.create")) sink_["create"] = true;
    sink_["on_unknown_field"] = evolves ? "add_column" : "reject";
    // Connect lets the server round.
    sink_["on_precision_loss"] = "round";
    // The JDBC sinks let the server read a string as the document that it holds.
    sink_["on_json_text"] = "parse";
    sink_["time_zone"] = Take(Named("db.timezone", "use.time.zone"))
                             .or_else([this] { return Take("database.time_zone"); })
                             .value_or("UTC");
    if (TakeFlag("replace.null.with.default"))
      Lose("replace.null.with.default", "a null is stored as NULL");
  }

  void Key() {
    const std::string_view mode_key = Named("pk.mode", "primary.key.mode");
    const std::string_view fields_key = Named("pk.fields", "primary.key.fields");
    const std::string mode = TakeWord(mode_key, "none");
    std::vector<std::string> fields = TakeList(fields_key);
    if (mode == "none") return;
    if (mode == "kafka") {
      constexpr std::array kSelectors = {"topic", "partition", "offset"};
      if (fields.size() != kSelectors.size())
        fields = {"__connect_topic", "__connect_partition", "__connect_offset"};
      for (size_t i = 0; i < kSelectors.size(); ++i) sink_["columns"][fields[i]] = kSelectors.at(i);
    } else if (mode == "record_header" && !fields.empty()) {
      for (const std::string& field : fields) sink_["columns"][field] = "headers." + field;
    } else if (mode != "record_key" && mode != "record_value") {
      return Lose(mode_key,
                  "name the key's columns in sink.key, and where they come from in sink.columns");
    }
    if (!fields.empty()) {
      sink_["key"] = fields;
    } else if (sink_.contains("create") && !connector_.contains("envelope")) {
      Lose(fields_key, "is needed to create a table; name the columns in sink.key");
    }
  }

  void Consumer() {
    if (TakeWord("consumer.override.auto.offset.reset", "earliest") != "earliest")
      result_.notes.emplace_back(
          "consumer.override.auto.offset.reset: a partition for which the group has no offset is "
          "read from its start");
    const config::Type<kafka::Properties> type = kafka::PropertiesType();
    std::erase_if(keys_, [&](const auto& entry) {
      std::string_view name = entry.first;
      if (!absl::ConsumePrefix(&name, "consumer.override.") || RE2::FullMatch(entry.first, *kMoot))
        return false;
      const config::Node property = {
          .kind = config::Node::Kind::kObject,
          .children = {{config::Node::Kind::kString, std::string(name), entry.second}}};
      config::Problems problems;
      if (entry.second.contains("${") || type.parse({property, "", problems})) {
        connector_["kafka"][name] = entry.second;
      } else {
        Lose(entry.first,
             "librdkafka has no such property or value; a JAAS config becomes sasl.username and "
             "sasl.password, and a trust store ssl.ca.location");
      }
      return true;
    });
  }

  ConnectConfig keys_;  // Those that are left.
  const bool is_debezium_;
  std::vector<std::string> topics_;
  bool hides_deletes_ = false;
  Json connector_;
  Json sink_;
  Imported result_;
};

}  // namespace

absl::StatusOr<Imported> ImportJdbcSink(ConnectConfig keys) {
  const auto entry = keys.extract("connector.class");
  if (!entry)
    return BadData("connector.class: is required; give the config of one Kafka Connect connector");
  const std::string_view name = absl::StripAsciiWhitespace(entry.mapped());
  if (name.starts_with('"') || name.starts_with('\''))
    return BadData("connector.class: remove the quotes; in properties they are part of a value");
  if (!name.ends_with("JdbcSinkConnector") && name != "JdbcSink")
    return BadData("connector.class: only a JdbcSinkConnector can be imported");
  return Translator(std::move(keys), name.starts_with("io.debezium.")).Translate();
}

}  // namespace oncesink
