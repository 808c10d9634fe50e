// The JDBC sinks of Confluent, Aiven and Debezium, into Postgres.

#include <algorithm>
#include <map>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "clients/postgres/settings.h"
#include "connector/import/translation.h"
#include "re2/re2.h"
#include "record/transform/transformer.h"

namespace oncesink::importer {
namespace {

class JdbcTranslator {
 public:
  JdbcTranslator(Translation& t, bool is_debezium) : t_(t), is_debezium_(is_debezium) {}

  absl::Status Translate() {
    RETURN_IF_ERROR(Connection());
    Envelope();
    Table();
    Writes();
    Key();
    FieldLists();
    return absl::OkStatus();
  }

 private:
  // By Confluent's name or by Debezium's.
  std::string_view Named(std::string_view confluent, std::string_view debezium) const {
    return is_debezium_ ? debezium : confluent;
  }

  absl::Status Connection() {
    const std::optional<std::string> url = t_.Take("connection.url");
    if (!url) return BadData("connection.url: is required");
    if (!url->starts_with("jdbc:postgresql:") && !url->starts_with("${"))
      return BadData("connection.url: only a sink into Postgres can be imported");
    t_.sink = {{"type", "postgres"}, {"url", *url}};
    if (!url->contains("${") && !postgres::ToLibpqUrl(*url).ok())
      t_.Lose("connection.url", postgres::ToLibpqUrl(*url).status().message());
    if (const auto user = t_.Take(Named("connection.user", "connection.username")))
      t_.sink["user"] = *user;
    if (const auto password = t_.Take("connection.password")) t_.sink["password"] = *password;
    return absl::OkStatus();
  }

  void Envelope() {
    if (!t_.has_envelope()) return;
    if (!t_.is_unwrapped)
      t_.Note("envelope",
              "records are taken for Debezium's change events; remove it if they are flat");
    if (is_debezium_ && t_.TakeFlag("truncate.enabled")) {
      t_.Lose("truncate.enabled",
              "a truncate stops the connector, since other partitions may be ahead of it");
    } else {
      t_.connector["on_truncate"] = "ignore";
    }
  }

  // Returns the topics as the sink sees them, or none if they cannot be told.
  std::vector<std::string> TopicsAtSink() const {
    Json routers = Json::array();
    for (const Json& step : t_.steps) {
      if (step["type"] == "topic") routers.push_back(step);
    }
    const std::string text = Dump(routers);
    const absl::StatusOr<config::Node> node = config::ParseJson(text);
    const auto is_deferred = [](const std::string& topic) { return topic.contains("${"); };
    if (!node.ok() || is_deferred(text) || std::ranges::any_of(t_.topics, is_deferred)) return {};
    config::Problems problems;
    const auto steps = transform::Config::Type().parse({*node, "", problems});
    if (!steps) return {};
    return transform::Transformer(*steps, {}).TopicsAtSink(t_.topics);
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
        t_.keys.contains("collection.name.format") ? "collection.name.format" : "table.name.format";
    const std::string format = t_.Take(key).value_or("${topic}");
    const std::string table =
        absl::StrReplaceAll(format, {{"${topic}", "{{topic}}"},
                                     {"${source.schema}", "{{envelope.source.schema}}"},
                                     {"${source.table}", "{{envelope.source.table}}"}});
    t_.sink["table"] = table;
    if (table.contains("${source.") || table.contains("${key}") ||
        RE2::PartialMatch(table, R"(\{\{envelope.*\}\}[^.]*\.)")) {
      t_.Lose(key,
              "only ${topic}, ${source.schema} and ${source.table} have counterparts, and a record "
              "may not choose its schema");
    }
    const bool folds = is_debezium_ ? !t_.TakeFlag("quote.identifiers")
                                    : t_.TakeWord("quote.sql.identifiers", "always") == "never";
    if (folds) {
      t_.Note(
          "identifiers",
          "Connect left them unquoted, and so in lower case. Such tables and columns are found, "
          "but new ones keep the case of their names");
    }
    TablesOfTopics(key, format);
  }

  void TablesOfTopics(std::string_view key, const std::string& format) {
    // These two are Aiven's.
    for (const std::string& entry : t_.TakeList("topics.to.tables.mapping")) {
      const std::pair<std::string, std::string> names = absl::StrSplit(entry, ':');
      t_.sink["tables"][names.first]["table"] = names.second;
    }
    const bool normalizes = t_.TakeFlag("table.name.normalize");
    if (!format.contains("${topic}")) return;
    const std::vector<std::string> topics = TopicsAtSink();
    for (const std::string& topic : topics) {
      const std::string own =
          normalizes ? absl::StrReplaceAll(topic, {{".", "_"}, {"-", "_"}}) : topic;
      if ((own != topic || own.contains('.')) && !t_.sink.value("tables", Json()).contains(topic))
        t_.sink["tables"][topic]["table"] = TableFor(format, own);
    }
    if (!topics.empty()) return;
    if (is_debezium_ || normalizes) {
      Json replacements = {{".", "_"}};
      if (normalizes) replacements["-"] = "_";
      if (t_.sink.contains("tables"))
        t_.Lose("topics.to.tables.mapping", "name each topic in sink.tables as the last step does");
      return t_.AddStep({{"type", "topic"}, {"replace", replacements}});
    }
    constexpr std::string_view kProblem =
        "a dot in a topic's name stays in its table's name here; name the table by parts, as in "
        "{{topic[2]}}, or list the topics in sink.tables";
    const auto routes = [](const Json& step) { return step["type"] == "topic"; };
    if (t_.connector.value("topics_regex", "").contains("\\.") &&
        std::ranges::none_of(t_.steps, routes)) {
      t_.Lose(key, kProblem);
    } else {
      t_.Note(key, kProblem);
    }
  }

  void Writes() {
    Json& sink = t_.sink;
    const std::string mode = t_.TakeWord("insert.mode", "insert");
    if (mode != "insert" && mode != "upsert" && mode != "update" && mode != "multi")
      t_.Lose("insert.mode", "is not insert, upsert or update");
    sink["mode"] = mode == "upsert" || mode == "update" ? mode : "insert";
    if (mode == "update") sink["on_no_rows"] = "ignore";
    sink["on_tombstone"] = t_.sink_deletes && !t_.hides_deletes ? "delete" : "ignore";
    const bool evolves = is_debezium_ ? t_.TakeWord("schema.evolution", "none") == "basic"
                                      : t_.TakeFlag("auto.evolve");
    if (is_debezium_ ? evolves : t_.TakeFlag("auto.create")) sink["create"] = true;
    sink["on_unknown_field"] = evolves ? "add_column" : "reject";
    // Connect lets the server round.
    sink["on_precision_loss"] = "round";
    // The JDBC sinks let the server read a string as the document that it holds.
    sink["on_json_text"] = "parse";
    sink["time_zone"] = t_.Take(Named("db.timezone", "use.time.zone"))
                            .or_else([this] { return t_.Take("database.time_zone"); })
                            .value_or("UTC");
    if (t_.TakeFlag("replace.null.with.default"))
      t_.Lose("replace.null.with.default", "a null is stored as NULL");

    std::vector<std::string> times = t_.TakeList("timestamp.fields.list");
    const bool are_nanos = t_.TakeWord("timestamp.precision.mode", "microseconds") == "nanoseconds";
    if (times.empty()) return;
    for (std::string& name : times) name = SelectorFor("value", name);
    t_.AddStep({{"type", "time"},
                {"fields", times},
                {"from", Json::array({are_nanos ? "ns" : "us", "iso"})}});
  }

  void Key() {
    const std::string_view mode_key = Named("pk.mode", "primary.key.mode");
    const std::string mode = t_.TakeWord(mode_key, "none");
    std::vector<std::string> fields = t_.TakeList(Named("pk.fields", "primary.key.fields"));
    const bool creates = t_.sink.contains("create");
    if (mode == "none") return;
    if (mode == "kafka") {
      constexpr std::array kSelectors = {"topic", "partition", "offset"};
      if (fields.size() != kSelectors.size())
        fields = {"__connect_topic", "__connect_partition", "__connect_offset"};
      for (size_t i = 0; i < kSelectors.size(); ++i)
        t_.sink["columns"][fields[i]] = kSelectors.at(i);
    } else if (mode == "record_header" && !fields.empty()) {
      for (const std::string& field : fields)
        t_.sink["columns"][field] = SelectorFor("headers", field);
    } else if (mode == "record_key") {
      // Otherwise a field of the value that has the same name is as good, and serves deletes
      // better.
      const auto shapes = [](const Json& step) {
        return step["type"] != "topic" && step["type"] != "skip";
      };
      if (std::ranges::any_of(t_.steps, shapes) ||
          (fields.empty() && creates && !t_.has_envelope()))
        t_.sink["key_from"] = "key";
    } else if (mode == "record_value") {
      if (fields.empty() && creates) t_.sink["key_from"] = "value";
      value_key_ = fields;
    } else {
      return t_.Lose(
          mode_key, "name the key's columns in sink.key, and where they come from in sink.columns");
    }
    if (!fields.empty()) t_.sink["key"] = fields;
  }

  // An entry of Debezium's is "field", or "topic:field". Key columns are written in any case.
  void FieldLists() {
    for (const bool keeps : {true, false}) {
      const std::string_view key =
          keeps ? Named("fields.whitelist", "field.include.list") : "field.exclude.list";
      if (!keeps && !is_debezium_) continue;
      std::map<std::string, std::vector<std::string>> by_topic;
      for (const std::string& entry : t_.TakeList(key)) {
        const size_t colon = is_debezium_ ? entry.find(':') : std::string::npos;
        by_topic[colon != std::string::npos ? entry.substr(0, colon) : ""].push_back(
            entry.substr(colon + 1));
      }
      AddListSteps(keeps, by_topic);
    }
  }

  void AddListSteps(bool keeps, const std::map<std::string, std::vector<std::string>>& by_topic) {
    Json named = Json::array();
    for (const auto& [topic, names] : by_topic) {
      if (!topic.empty()) named.push_back(topic);
    }
    for (const auto& [topic, own] : by_topic) {
      std::vector<std::string> names = own;
      if (!topic.empty() && by_topic.contains("")) names.append_range(by_topic.at(""));
      std::erase_if(
          names, [&](const std::string& name) { return std::ranges::contains(value_key_, name); });
      if (keeps) names.append_range(value_key_);
      if (names.empty()) continue;
      for (std::string& name : names) name = SelectorFor("value", name);
      Json step = {{"type", keeps ? "keep" : "drop"}, {"fields", names}};
      if (!topic.empty()) {
        step["filter"].push_back({{"field", "topic"}, {"equals", topic}});
      } else if (!named.empty()) {
        step["filter"].push_back({{"field", "topic"}, {"in", named}, {"not", true}});
      }
      // The topic still has its dots before the last step.
      const bool is_before_last = !t_.steps.empty() && t_.steps.back().contains("replace");
      t_.steps.insert(t_.steps.end() - (is_before_last ? 1 : 0), step);
    }
  }

  Translation& t_;
  const bool is_debezium_;
  std::vector<std::string> value_key_;  // These fields of the value are key columns.
};

void NoteWhetherItDeletes(Translation& t) { t.sink_deletes = t.TakeFlag("delete.enabled"); }

}  // namespace

SinkTranslator ConfluentJdbc() {
  return {
      .prepare = NoteWhetherItDeletes,
      .translate =
          [](Translation& t) { return JdbcTranslator(t, /*is_debezium=*/false).Translate(); },
      .moot_keys =
          R"(max\.retries|retry\.backoff\.ms|connection\.(attempts|backoff\.ms)|batch\.size|table\.types)"
          R"(|dialect\.name|sql\.quote\.identifiers|mssql\..*|trim\.sensitive\.log)",
      .effective_keys =
          R"(date\..*|timestamp\..*|connection\.(ssl.*|oracle.*)|jdbc\.credentials\..*)"};
}

SinkTranslator DebeziumJdbc() {
  return {
      .prepare =
          [](Translation& t) {
            NoteWhetherItDeletes(t);
            t.connector["envelope"] = "debezium";
          },
      .translate =
          [](Translation& t) { return JdbcTranslator(t, /*is_debezium=*/true).Translate(); },
      .moot_keys =
          R"(flush\..*|connection\.(restart\.on\.errors|pool\..*|provider)|batch\.size|use\.reduction\.buffer)"
          R"(|dialect\.(postgres\.unnest|sqlserver)\..*|hibernate\..*)",
      .effective_keys = R"((table|column|collection)\.naming\..*|dialect\..*|cloud\.events\..*)"};
}

}  // namespace oncesink::importer
