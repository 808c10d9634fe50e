// The HTTP sinks of Aiven and Confluent.

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "connector/import/translation.h"
#include "re2/re2.h"

namespace oncesink::importer {
namespace {

// What stands around and between the records of one request.
struct Joining {
  std::string prefix;
  std::string separator;
  std::string suffix;
};

absl::Status BeginHttp(Translation& t, std::string_view url_key) {
  const std::optional<std::string> url = t.Take(url_key);
  if (!url) return BadData(url_key, ": is required");
  // A task of Connect's sends one request at a time.
  t.sink = {{"type", "http"}, {"url", *url}, {"order", "partition"}};
  if (t.has_envelope()) t.connector["on_truncate"] = "ignore";
  if (t.connector.value("format", Json::object()).value("value", "") == "text" && t.steps.empty())
    t.sink["body_format"] = "text";
  return absl::OkStatus();
}

void CopyIfSet(Translation& t, std::string_view key, Json& object, std::string_view name) {
  if (const std::optional<std::string> value = t.Take(key)) object[name] = *value;
}

void AddHeaders(Translation& t, std::string_view key, const std::string& separator) {
  for (const std::string_view entry :
       absl::StrSplit(t.Take(key).value_or(""), separator, absl::SkipWhitespace())) {
    const std::pair<std::string_view, std::string_view> header =
        absl::StrSplit(entry, absl::MaxSplits(':', 1));
    if (!entry.contains(':') || header.first.contains("${") || entry.contains("{{"))
      return t.Lose(key, "write each header by its name, in sink.headers");
    t.sink["headers"][absl::StripAsciiWhitespace(header.first)] =
        absl::StripAsciiWhitespace(header.second);
  }
}

void AddOauth(Translation& t, std::string_view url_key, std::string_view mode_key,
              std::string_view property_key) {
  Json& auth = t.sink["auth"] = {{"type", "oauth2"}};
  CopyIfSet(t, url_key, auth, "token_url");
  CopyIfSet(t, "oauth2.client.id", auth, "client_id");
  CopyIfSet(t, "oauth2.client.secret", auth, "client_secret");
  CopyIfSet(t, "oauth2.client.scope", auth, "scope");
  if (t.TakeWord(mode_key, "header") == "url") auth["credentials_in"] = "body";
  if (t.Take(property_key).value_or("access_token") != "access_token")
    t.Lose(property_key, "the token is read from access_token");
}

void AddProxy(Translation& t) {
  const std::optional<std::string> host = t.Take("http.proxy.host");
  const std::optional<std::string> port = t.Take("http.proxy.port");
  if (host) t.sink["proxy"] = absl::StrCat("http://", *host, port ? ":" : "", port.value_or(""));
}

void SetJoining(Translation& t, int64_t records, const Joining& joining) {
  const auto trimmed = [](std::string_view text) { return absl::StripAsciiWhitespace(text); };
  const bool is_array = trimmed(joining.prefix) == "[" && trimmed(joining.suffix) == "]" &&
                        (records <= 1 || trimmed(joining.separator) == ",");
  const bool is_lines = joining.prefix.empty() && trimmed(joining.suffix).empty() &&
                        (records <= 1 || joining.separator == "\n");
  // An array of texts holds them as they are, so they must be JSON.
  if (is_array && t.sink.value("body_format", "") == "text") {
    t.sink.erase("body_format");
    t.connector["format"]["value"] = "json";
  }
  if (!is_array && !is_lines) {
    t.Lose("batch.separator",
           "several records go as a JSON array or as lines, with nothing around them; for one "
           "record, write sink.body");
  } else if (records > 1) {
    t.sink["records_per_request"] = std::min<int64_t>(records, 100'000);
    t.sink["join_as"] = is_array ? "array" : "lines";
  } else if (is_array) {
    t.sink["body"] = Json::array({"{{value}}"});
  }
}

absl::Status TranslateAiven(Translation& t) {
  RETURN_IF_ERROR(BeginHttp(t, "http.url"));
  const std::string auth = t.TakeWord("http.authorization.type", "none");
  if (auth == "static")
    CopyIfSet(t, "http.headers.authorization", t.sink["headers"], "Authorization");
  if (auth == "oauth2") {
    AddOauth(t, "oauth2.access.token.url", "oauth2.client.authorization.mode",
             "oauth2.response.token.property");
  } else {
    t.DropAll("oauth2.");
  }
  if (const auto type = t.Take("http.headers.content.type"))
    t.sink["headers"]["Content-Type"] = *type;
  AddHeaders(t, "http.headers.additional", ",");
  AddProxy(t);
  if (const auto seconds = t.Take("http.timeout")) t.sink["timeout"] = *seconds + "s";
  if (t.TakeFlag("http.ssl.trust.all.certs")) t.sink["tls"]["verify"] = false;
  const int64_t records = t.TakeNumber("batch.max.size").value_or(500);
  const Joining joining = {t.TakeExactly("batch.prefix").value_or(""),
                           t.TakeExactly("batch.separator").value_or("\n"),
                           t.TakeExactly("batch.suffix").value_or("\n")};
  if (t.TakeFlag("batching.enabled")) SetJoining(t, records, joining);
  return absl::OkStatus();
}

// ${topic} and ${key} are the record's, and any other name is a field of its value.
std::string UrlWithHoles(std::string url) {
  absl::StrReplaceAll({{"${topic}", "{{topic}}"}, {"${key}", "{{key}}"}}, &url);
  static constexpr LazyRE2 kField = {R"(\$\{([\w.-]+)\})"};
  RE2::GlobalReplace(&url, *kField, R"({{value.\1}})");
  return url;
}

void TranslateConfluentBody(Translation& t) {
  const bool is_json = t.TakeWord("request.body.format", "string") == "json";
  const bool is_text = t.sink.contains("body_format");
  const int64_t records = t.TakeNumber("batch.max.size").value_or(1);
  const std::optional<std::string> misspelled = t.TakeExactly("batch.seperator");
  Joining joining = {t.TakeExactly("batch.prefix").value_or(""),
                     t.TakeExactly("batch.separator").value_or(misspelled.value_or(",")),
                     t.TakeExactly("batch.suffix").value_or("")};
  const bool is_bare = joining.prefix.empty() && joining.suffix.empty();
  if (t.TakeFlag("batch.json.as.array", true) && is_json && is_bare) joining = {"[", ",", "]"};
  if (!is_json && !is_text)
    t.Note("request.body.format",
           "the body is JSON, where Connect may have sent Java's text for it");
  // A receiver that takes several such bodies in one request takes one too.
  if (is_bare && joining.prefix.empty() && joining.separator != "\n" && records > 1) {
    t.Note("batch.max.size",
           "each record gets a request of its own, since they would only be joined by a separator");
    return;
  }
  SetJoining(t, records, joining);
}

absl::Status TranslateConfluent(Translation& t) {
  RETURN_IF_ERROR(BeginHttp(t, "http.api.url"));
  t.sink["url"] = UrlWithHoles(t.sink["url"]);
  const std::string method = t.TakeWord("request.method", "post");
  if (method != "post") t.sink["method"] = absl::AsciiStrToUpper(method);
  AddHeaders(t, "headers", t.Take("header.separator").value_or("|"));
  const std::string auth = t.TakeWord("auth.type", "none");
  if (auth == "basic") {
    t.sink["auth"] = {{"type", "basic"}};
    CopyIfSet(t, "connection.user", t.sink["auth"], "user");
    CopyIfSet(t, "connection.password", t.sink["auth"], "password");
  }
  if (auth == "oauth2") {
    AddOauth(t, "oauth2.token.url", "oauth2.client.auth.mode", "oauth2.token.property");
  } else {
    t.DropAll("oauth2.");
  }
  AddProxy(t);
  if (const auto millis = t.Take("http.request.timeout.ms")) t.sink["timeout"] = *millis + "ms";
  TranslateConfluentBody(t);
  if (t.sink_deletes) t.sink["on_tombstone"] = "send";
  if (t.TakeWord("behavior.on.error", "fail") != "fail")
    t.connector["errors"]["on_reject"] = "dead_letter";
  if (t.Take("reporter.result.topic.name") || t.keys.contains("reporter.error.topic.name"))
    t.Note("reporter", "answers are not copied to topics; a refused record becomes a dead letter");
  if (t.Take("retry.on.status.codes"))
    t.Note("retry.on.status.codes", "every answer is retried, except those in sink.status.reject");
  return absl::OkStatus();
}

}  // namespace

SinkTranslator AivenHttp() {
  return {
      .prepare = [](Translation& t) { t.sink_deletes = false; },
      .translate = TranslateAiven,
      .moot_keys =
          R"(max\.retries|(kafka\.)?retry\.backoff\.ms|decimal\.format|http\.headers\.authorization)",
      .effective_keys = R"(http\.(ssl|method).*|oauth2\..*)"};
}

SinkTranslator ConfluentHttp() {
  return {
      .prepare =
          [](Translation& t) {
            t.sink_deletes = t.TakeWord("behavior.on.null.values", "ignore") == "delete";
          },
      .translate = TranslateConfluent,
      .moot_keys =
          R"(max\.retries|retry\.backoff\.ms|confluent\..*|reporter\..*|report\.errors\.as|http\.connect\.timeout\.ms)"
          R"(|batch\.key\.pattern|regex\.separator|json\.decimal\.format|deletes\.send\.in\.order|connection\.(user|password))",
      .effective_keys = R"(regex\..*|https\..*|oauth2\..*|http\.proxy\..*|sensitive\..*)"};
}

}  // namespace oncesink::importer
