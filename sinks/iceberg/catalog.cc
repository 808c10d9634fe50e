#include "sinks/iceberg/catalog.h"

#include "absl/strings/str_replace.h"
#include "sinks/lake/json.h"

namespace oncesink::iceberg_sink {
namespace {

using lake::JsonList;
using lake::JsonObject;
using lake::TextIn;

constexpr size_t kLargestAnswer = 256 << 20;
constexpr int kTries = 3;

}  // namespace

Catalog::Catalog(const Config& config, const aws::Settings& aws)
    : config_(config),
      client_(config.catalog, aws, config::MasksFor(config.written, config.exposure)) {}

// A request whose login was refused has done nothing, and a GET never does. Nothing else is
// repeated.
absl::StatusOr<http::Response> Catalog::Send(const std::string& path,
                                             std::optional<std::string> body) {
  http::Request request = {.method = body ? "POST" : "GET",
                           .url = path,
                           .headers = {"Content-Type: application/json"},
                           .body = std::move(body),
                           .keep_bytes = kLargestAnswer};
  request.is_sent_at_most_once = request.body.has_value();
  if (config_.borrows_keys)
    request.headers.emplace_back("X-Iceberg-Access-Delegation: vended-credentials");
  for (int tries = 1;; ++tries) {
    absl::StatusOr<http::Response> response = client_.Send(request);
    if (!response.ok() && !request.body && OutcomeOf(response.status()) == Outcome::kReplyLost)
      return Unavailable("catalog: ", response.status().message());
    RETURN_IF_ERROR(At("catalog", response.status()));
    const bool may_pass = response->status == 429 || (response->status >= 500 && !request.body);
    if (tries == kTries || !(may_pass || http::RefusesLogin(*response))) return response;
    // A token is not renewed more often than this.
    if (may_pass || tries > 1) RETURN_IF_ERROR(client_.Pause(absl::Seconds(1)));
  }
}

// An error's other members hold a stack trace.
absl::Status Catalog::FailureOf(const http::Response& response) const {
  lake::Document document;
  const Value error = document.Parse(response.body).value_or(Value()).Field("error");
  const std::string_view message = TextIn(error, "message");
  const std::string text = absl::StrCat("catalog: HTTP ", response.status, ": ",
                                        client_.Quote(message.empty() ? response.body : message));
  if (http::RefusesLogin(response) || response.status == 403)
    return Denied(text, "; check sink.catalog.auth, and its rights");
  if (response.status >= 500 || response.status == 408 || response.status == 429)
    return Unavailable(text);
  return NeedsOperator(text);
}

absl::StatusOr<std::string> Catalog::Root() {
  if (!root_.empty()) return root_;
  const std::string query =
      config_.warehouse.empty() ? "" : "?warehouse=" + http::PercentEncoded(config_.warehouse);
  ASSIGN_OR_RETURN(const http::Response response, Send("/v1/config" + query, std::nullopt));
  const bool has_no_route = response.status == 400 || response.status == 404;
  if (response.status != 200 && !has_no_route) return FailureOf(response);
  lake::Document document;
  const Value answer = document.Parse(response.body).value_or(Value());
  if (has_no_route || answer.kind() != Value::Kind::kObject)
    return NeedsOperator(FailureOf(response).message(),
                         "; sink.catalog.url must be a REST catalog's, without the /v1, and "
                         "sink.catalog.warehouse one that it has");
  const auto setting = [&](std::string_view name) {
    std::string_view text = TextIn(answer.Field("overrides"), name);
    if (text.empty()) text = TextIn(answer.Field("defaults"), name);
    // Some catalogs have escaped it already, and some mean its slashes as a path's.
    return absl::StrReplaceAll(http::PercentEncoded(text), {{"%2F", "/"}, {"%25", "%"}});
  };
  if (std::string own = setting("namespace-separator"); !own.empty()) separator_ = std::move(own);
  const std::string prefix = setting("prefix");
  return root_ = absl::StrCat("/v1/", prefix, prefix.empty() ? "" : "/", "namespaces");
}

absl::StatusOr<std::string> Catalog::PathOfTables() {
  ASSIGN_OR_RETURN(const std::string root, Root());
  const auto append = [](std::string* out, std::string_view level) {
    http::AppendPercentEncoded(level, *out);
  };
  return absl::StrCat(root, "/", absl::StrJoin(config_.table.space, separator_, append), "/tables");
}

absl::StatusOr<std::string> Catalog::PathOfTable() {
  ASSIGN_OR_RETURN(const std::string tables, PathOfTables());
  return absl::StrCat(tables, "/", http::PercentEncoded(config_.table.name));
}

absl::StatusOr<std::optional<std::string>> Catalog::Load() {
  ASSIGN_OR_RETURN(const std::string path, PathOfTable());
  ASSIGN_OR_RETURN(http::Response response, Send(path, std::nullopt));
  if (response.status == 200) return std::move(response.body);
  if (response.status != 404) return FailureOf(response);
  // A proxy's 404 is not the catalog's, and must not pass for a ledger that is gone.
  lake::Document document;
  if (document.Parse(response.body).value_or(Value()).Field("error").is_container())
    return std::nullopt;
  return Unavailable(FailureOf(response).message());
}

// What exists already is as good as made.
absl::Status Catalog::Post(const std::string& path, const std::string& body) {
  ASSIGN_OR_RETURN(const http::Response response, Send(path, body));
  return response.status / 100 == 2 || response.status == 409 ? absl::OkStatus()
                                                              : FailureOf(response);
}

absl::Status Catalog::Create() {
  ASSIGN_OR_RETURN(const std::string root, Root());
  std::vector<std::string> levels;
  // A user may have the right to make tables in a namespace, and none to make that.
  absl::Status spaces;
  for (const std::string& level : config_.table.space) {
    levels.push_back(lake::JsonText(level));
    spaces = Post(root, JsonObject().Json("namespace", JsonList(levels)).text());
  }
  ASSIGN_OR_RETURN(const std::string path, PathOfTables());
  // Each commit writes the whole metadata again, and by default the old files stay for ever.
  const std::string properties = JsonObject()
                                     .Text("format-version", "2")
                                     .Text("write.metadata.delete-after-commit.enabled", "true")
                                     .text();
  const absl::Status table =
      Post(path, JsonObject()
                     .Text("name", config_.table.name)
                     .Json("schema", R"({"type":"struct","schema-id":0,"fields":[]})")
                     .Json("properties", properties)
                     .text());
  return table.ok() || spaces.ok() ? table : spaces;
}

absl::StatusOr<bool> Catalog::Commit(const std::vector<std::string>& requirements,
                                     const std::vector<std::string>& updates) {
  ASSIGN_OR_RETURN(const std::string path, PathOfTable());
  ASSIGN_OR_RETURN(const http::Response response,
                   Send(path, JsonObject()
                                  .Json("requirements", JsonList(requirements))
                                  .Json("updates", JsonList(updates))
                                  .text()));
  if (response.status / 100 == 2) return true;
  if (response.status == 409 || response.status == 404) return false;
  absl::Status failure = FailureOf(response);
  if (response.status == 400) return BadData(failure.message());
  if (OutcomeOf(failure) == Outcome::kUnavailable) return ReplyLost(failure.message());
  return failure;
}

}  // namespace oncesink::iceberg_sink
