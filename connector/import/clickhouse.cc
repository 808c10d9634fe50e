// ClickHouse's own sink.

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "clients/http/settings.h"
#include "connector/import/translation.h"
#include "re2/re2.h"

namespace oncesink::importer {
namespace {

// Those that the worker must choose itself, or that are about reading a text format, are left out.
std::string SettingsAsParameters(Translation& t) {
  static constexpr LazyRE2 kNotOurs = {
      "(wait_for_)?async_insert.*|.*deduplicat.*|input_format_.*|date_time_input_format|"
      "wait_end_of_query|send_progress_in_http_headers|.*insert_block_size.*"};
  std::string parameters;
  for (const auto& [name, value] : t.TakePairs("clickhouseSettings", '=')) {
    if (RE2::FullMatch(name, *kNotOurs)) {
      t.Note("clickhouseSettings", name +
                                       " is left out; the worker converts values itself, and "
                                       "sends each insert as one block with a token");
      continue;
    }
    parameters += parameters.empty() ? "/?" : "&";
    http::AppendPercentEncoded(name, parameters);
    parameters += '=';
    if (value.contains("${")) {
      parameters += value;
    } else {
      http::AppendPercentEncoded(value, parameters);
    }
  }
  return parameters;
}

absl::Status TranslateClickHouseServer(Translation& t) {
  const std::optional<std::string> host = t.Take("hostname");
  if (!host) return BadData("hostname: is required");
  const std::string origin = absl::StrCat(t.TakeFlag("ssl", true) ? "https://" : "http://", *host,
                                          ":", t.Take("port").value_or("8443"));
  t.sink = {{"type", "clickhouse"}, {"url", origin + SettingsAsParameters(t)}};
  t.sink["database"] = t.Take("database").value_or("default");
  if (const auto user = t.Take("username")) t.sink["user"] = *user;
  if (const auto password = t.Take("password")) t.sink["password"] = *password;
  if (const auto seconds = t.Take("timeoutSeconds")) t.sink["timeout"] = *seconds + "s";
  const std::string proxy = t.TakeWord("proxyType", "ignore");
  const std::string proxy_address =
      absl::StrCat(t.Take("proxyHost").value_or(""), ":", t.Take("proxyPort").value_or(""));
  if (proxy == "http" || proxy == "socks")
    t.sink["proxy"] = (proxy == "http" ? "http://" : "socks5h://") + proxy_address;
  return absl::OkStatus();
}

// A dot in a name is part of it there, so the name goes in quotes here.
void TranslateClickHouseTables(Translation& t) {
  for (const auto& [topic, table] : t.TakePairs("topic2TableMap", '=')) {
    const std::string name = absl::StrReplaceAll(table, {{"`", ""}, {"\"", ""}});
    t.sink["tables"][topic]["table"] = name.contains('.') ? "\"" + name + "\"" : name;
  }
  const std::string separator = t.Take("dbTopicSplitChar").value_or("");
  if (t.TakeFlag("enableDbTopicSplit")) {
    if (separator == "." && !t.sink.contains("tables")) {
      t.sink["table"] = "{{topic[0]}}.{{topic[1]}}";
    } else {
      t.Lose("enableDbTopicSplit", "name each topic's database and table in sink.tables");
    }
  }
  if (t.TakeFlag("auto.evolve")) t.sink["on_unknown_field"] = "add_column";
  if (t.TakeFlag("suppressTableExistenceException"))
    t.Lose("suppressTableExistenceException",
           "the connector waits for a missing table; leave its topic out");
}

absl::Status TranslateClickHouse(Translation& t) {
  RETURN_IF_ERROR(TranslateClickHouseServer(t));
  TranslateClickHouseTables(t);
  if (t.TakeFlag("debeziumCDCEnabled")) {
    t.connector["envelope"] = "debezium";
    t.sink["version"] = "_version";
    t.sink["soft_delete"] = "is_deleted";
    t.sink["columns"]["_version"] = "envelope.source.lsn";
    t.Note("debeziumCDCEnabled",
           "_version is filled from Postgres's LSN; for another source, change sink.columns");
  } else {
    t.sink["on_tombstone"] = "ignore";
  }
  if (t.has_envelope()) t.connector["on_truncate"] = "ignore";
  if (t.TakeFlag("customInsertFormat") && t.TakeWord("insertFormat", "none") != "json")
    t.Lose("insertFormat", "records must be JSON, Avro or Protobuf");
  if (t.connector.value("format", Json::object()).value("value", "") == "text")
    t.connector["format"]["value"] = "json";
  t.Note("tables",
         "each needs a window for insert tokens, and a time that is a bare number needs "
         "sink.time_units; oncesink check and oncesink preview say where");
  return absl::OkStatus();
}

}  // namespace

SinkTranslator ClickHouse() {
  return {
      .prepare = [](Translation& t) { t.sink_deletes = false; },
      .translate = TranslateClickHouse,
      .moot_keys =
          R"(exactlyOnce|zk(Path|Database)|keeperOnCluster|tolerateStateMismatch|retryCount)"
          R"(|tableRefreshInterval|bypass.*|ignorePartitionsWhenBatching|buffer.*|client_version)"
          R"(|clickhouseClientInsertTimeoutMs|reportInsertedOffsets|auto\.evolve\.ddl\..*|insertFormat)",
      .effective_keys = R"(dateTimeFormats|jdbcConnectionProperties|ssl_socket_sni|clusterName)"
                        R"(|auto\.evolve\.struct\.to\.json)"};
}

}  // namespace oncesink::importer
