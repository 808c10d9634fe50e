#include "sinks/http/config.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/hash.h"
#include "base/text.h"
#include "record/json_template.h"
#include "sinks/http/signature.h"

namespace oncesink::http_sink {
namespace {

using config::Default;
using config::Field;
using config::Options;
using config::Unset;

constexpr size_t kMaxRoutes = 100;

// 404, 4xx, 500-503 or none.
absl::StatusOr<Statuses> ParseStatuses(std::string_view written) {
  const std::string text = absl::AsciiStrToLower(absl::StripAsciiWhitespace(written));
  Statuses statuses;
  if (text == "none") return statuses;
  const std::vector<std::string_view> ends = absl::StrSplit(text, absl::MaxSplits('-', 1));
  int low = 0;
  int high = 0;
  if (!absl::SimpleAtoi(absl::StrReplaceAll(ends.front(), {{"x", "0"}}), &low) ||
      !absl::SimpleAtoi(absl::StrReplaceAll(ends.back(), {{"x", "9"}}), &high) || low < 200 ||
      high < low || high > 599) {
    return BadData(Quoted(written),
                   " is not a status from 200 to 599; write 404, 4xx, 500-503 or none");
  }
  for (int status = low; status <= high; ++status) statuses.set(status);
  return statuses;
}

config::Type<Statuses> StatusesType() {
  const auto list = config::ListOf(config::Plain(config::Parsed<Statuses>(
      {"status code", R"({"type": ["string", "integer"]})"}, ParseStatuses)));
  return {list.shape, [list](const Field& field) -> std::optional<Statuses> {
            if (field.node().kind == config::Node::Kind::kList && field.node().children.empty())
              return Statuses();
            return list.parse(field).transform([](const std::vector<Statuses>& sets) {
              return std::ranges::fold_left(sets, Statuses(), std::bit_or());
            });
          }};
}

absl::StatusOr<double> ParseRate(std::string_view text) {
  double rate = 0;
  if (absl::SimpleAtod(text, &rate) && rate >= 0.001 && rate <= 1e7) return rate;
  return BadData(Quoted(text), " is not a number of requests a second, such as 100 or 0.5");
}

void DeclareRequest(Options& options, Route& r) {
  options.Add("url", r.url, UrlType(), Unset(),
              "Holes may stand in its path and query. Required, here or in every route.");
  options.Add("method", r.method, MethodType(), Default("POST"),
              "`GET` sends no body. A `DELETE` of one record sends one only if you set `body`.");
  options.Add(
      "headers", r.headers, HeadersType(), Unset(),
      "Name to value. One that its holes leave empty is not sent. A route's add to the sink's.");
  options.Add("body_format", r.body_format,
              config::Choice<BodyFormat>({"json", "form", "text", "xml"}), Default("json"),
              "How holes are escaped, and the `Content-Type` unless `headers` has one.");
  options.Add("body", r.body, BodyType(r.body_format), Unset("the record's value"),
              "An object serves for `json` and `form`.");
  options.Add("on_tombstone", r.sends_tombstones, config::Choice<bool>({"ignore", "send"}),
              Default("ignore"), "For a record with a null value.");
  options.Add(
      "delete_method", r.delete_method, MethodType(), Default("DELETE"),
      "A tombstone's method. With `DELETE` it has no body, and otherwise `body` if that is set.");
  options.Add("records_per_request", r.records_per_request, config::Integer(1, 100'000),
              Default("1"),
              "Up to this many neighbours in a partition share a request, if their URL, method and "
              "headers agree.");
  options.Add("max_request_bytes", r.max_request_bytes, config::Size(1, 64 << 20), Default("1MiB"),
              "A request of several records ends before it passes this.");
  options.Add("join_as", r.as_lines, config::Choice<bool>({"array", "lines"}),
              Unset("`array` for `json`, else `lines`"), "How those records' bodies make one.");
  options.Add("batch_body", r.batch_body, BatchBodyType(), Unset(),
              R"(JSON [around that array](http-batches.md), such as `{"batch": "{{records}}"}`.)");
  options.Add("idempotency.header", r.key_header, HeaderNameType(), Default("Idempotency-Key"),
              "The header that has the request's key.");
  options.Add("idempotency.quoted", r.quotes_key, config::Boolean(), Default("false"),
              "Put the key in double quotes, as the IETF draft does.");
  options.Add("idempotency.key", r.key, HeaderTemplateType(), Unset("from the record's place"),
              "For receivers that want the message's own ID.");
}

void DeclareRoute(Options& options, Route& r) {
  DeclareRequest(options, r);
  options.Add("status.success", r.success, StatusesType(), Default("2xx"),
              "Such as `200`, `2xx` or `200-204`. A redirect is never one.");
  options.Add(
      "status.reject", r.reject, StatusesType(), Default("400,413,415,422"),
      "These make a dead letter; `none` for none. Every other answer, and no answer, is retried.");
  DeclareResponseRules(options, r.response);
  options.Add("order", r.order, config::Choice<Order>({"key", "partition", "none", "strict"}),
              Default("key"), "[Which requests wait for each other](http.md#order).");
  options.Add("concurrency", r.concurrency, config::Integer(1, 1000), Default("64"),
              "The most requests that a task has in flight to one host.");
  options.Add("rate_limit", r.rate_limit,
              config::Plain(config::Parsed<double>({"number", R"({"type": ["number", "string"]})"},
                                                   ParseRate)),
              Unset(), "The most requests a second from a task to one host, retries included.");
  http::DeclareSettings(options, r.settings);
  options.Add("auth", r.auth, http::AuthType(), Unset(),
              "See the next table. A route's replaces the sink's.");
  DeclareSigning(options, r.signing);
}

// What is written wins over the other's default, or over what the route inherits.
void CheckStatuses(const Options& options, Route& r) {
  if (options.Has("status.success") && !options.Parsed("status.success")) return;
  if (!options.Has("status.reject")) r.reject &= ~r.success;
  if (!options.Has("status.success")) r.success &= ~r.reject;
  if ((r.success & r.reject).any())
    options.Fail("status.reject", "has a status that is in status.success too");
  if ((r.success & *ParseStatuses("3xx")).any())
    options.Fail("status.success",
                 "a redirect does not deliver the request; put its target into url");
  if (r.success.none()) options.Fail("status.success", "needs at least one status");
}

void CheckContentType(const Options& options, Route& r) {
  for (const auto& [name, value] : r.headers) {
    if (!absl::EqualsIgnoreCase(name, "Content-Type")) continue;
    const std::string type = absl::AsciiStrToLower(value.fixed.written);
    if (type.contains("x-www-form-urlencoded") && r.body_format == BodyFormat::kJson &&
        !options.Has("body_format"))
      options.Fail("body_format", "must be form, to go with that Content-Type");
    // The receiver reads this text as JSON, so a record must not break out of its quotes.
    if (type.contains("json") && r.body_format == BodyFormat::kText && r.body)
      r.body = EscapingInsideQuotes(*r.body);
  }
}

bool HasLineBreak(const Template& text) {
  return std::ranges::any_of(text.parts(), [](const Template::Part& part) {
    return part.text.find_first_of("\r\n") != std::string::npos;
  });
}

void CheckSignatures(const Options& options, const Route& r) {
  CheckSigning(options, r.signing);
  const std::string_view own = r.signing.header_name();
  const bool is_taken =
      r.has_header(own) || absl::EqualsIgnoreCase(own, r.key_header) ||
      (absl::EqualsIgnoreCase(own, "Authorization") && r.auth.type != http::Auth::Type::kNone);
  if (options.Has("signing.header") && is_taken)
    options.Fail("signing.header", "names a header that is sent already");
  if (r.auth.type != http::Auth::Type::kAwsSigV4) return;
  for (const char* name : {"X-Amz-Date", "X-Amz-Content-Sha256", "X-Amz-Security-Token"}) {
    if (r.has_header(name))
      options.Fail("headers", absl::StrCat("has ", name, ", which aws_sigv4 sets itself"));
  }
}

void CheckBatchBody(const Options& options, const Route& r, bool is_get) {
  if (!r.batch_body) return;
  if (r.body_format != BodyFormat::kJson) options.Fail("batch_body", "needs body_format json");
  if (r.as_lines.value_or(false)) options.Fail("batch_body", "needs join_as array");
  if (is_get) options.Fail("batch_body", "is never sent with GET");
}

void CheckRoute(const Options& options, Route& r) {
  const bool is_get = !r.method.parts().empty() && r.method.parts()[0].text == "GET";
  if (!r.url && !options.Has("url")) options.Fail("url", "is required");
  CheckTls(options, r.settings.tls);
  r.key_style = LoadBigEndian<uint32_t>(
      StableHash(absl::AsciiStrToLower(r.key_header) + (r.quotes_key ? "\"" : "")).data());
  if (r.has_header(r.key_header))
    options.Fail("headers",
                 absl::StrCat("has ", r.key_header, "; to choose its value, set idempotency.key"));
  if (r.has_header("Authorization") && r.auth.type != http::Auth::Type::kNone)
    options.Fail("auth", "cannot go with an Authorization header");
  if (r.key && !r.key->has_holes())
    options.Fail("idempotency.key",
                 "would be the same for every request; write a hole, such as {{value.id}}");
  if (options.Has("delete_method") && !r.sends_tombstones)
    options.Fail("delete_method", "has no effect unless on_tombstone is send");
  if (is_get && options.Has("body")) options.Fail("body", "is never sent with GET");
  CheckContentType(options, r);
  CheckSignatures(options, r);
  CheckBatchBody(options, r, is_get);
  CheckResponseRules(options, r.response);
  r.retries_items = r.response.items && !r.response.retry.conditions.empty();
  if (!r.groups()) {
    if (options.Has("join_as"))
      options.Fail("join_as", "has no effect unless records_per_request is above 1");
    return;
  }
  if (r.key)
    options.Fail("records_per_request", "must be 1 with idempotency.key, which names one record");
  if (r.body_format == BodyFormat::kForm)
    options.Fail("records_per_request", "must be 1 for a form");
  if (r.body_format != BodyFormat::kJson && !r.sends_lines())
    options.Fail("join_as", "array needs body_format json");
  if (r.body_format != BodyFormat::kJson && r.body && HasLineBreak(*r.body))
    options.Fail("body",
                 "has a line break, but with records_per_request each record is one line, and is "
                 "ended for you; remove the break, or set records_per_request to 1");
  if (is_get) options.Fail("records_per_request", "must be 1 for GET, which has no body");
}

void DeclareListedRoute(Options& options, Route& r) {
  options.Add("filter", r.filter, Filter::Type(), Unset(), "");
  DeclareRoute(options, r);
}

std::optional<Route> ParseListedRoute(const Route& base, const Field& field) {
  const size_t problems = field.problem_count();
  Route route = base;
  route.response = {};
  Options options;
  DeclareListedRoute(options, route);
  if (!options.Override(field)) return std::nullopt;
  if (!options.Has("response")) route.response = base.response;
  if (!options.Has("headers")) route.headers.clear();
  for (const auto& [name, value] : base.headers) {
    const bool is_replaced = options.Has("auth") && absl::EqualsIgnoreCase(name, "Authorization");
    if (!is_replaced && !route.has_header(name)) route.headers.emplace(name, value);
  }
  if (route.body_format != base.body_format && base.body && !options.Has("body"))
    options.Fail("body", "is required, since the sink's is for another body_format");
  route.has_own_limits = options.Has("concurrency") || options.Has("rate_limit");
  route.has_own_auth = options.Has("auth");
  CheckStatuses(options, route);
  CheckRoute(options, route);
  if (field.problem_count() > problems) return std::nullopt;
  return route;
}

}  // namespace

bool Route::has_header(std::string_view name) const {
  return std::ranges::any_of(
      headers, [&](const auto& header) { return absl::EqualsIgnoreCase(header.first, name); });
}

void DeclareConfig(Options& options, Config& config) {
  options.Add("type", std::ignore, config::Word({"http"}), config::Required(),
              "See [the HTTP sink](http.md).");
  DeclareRoute(options, config.base);
  Route scratch;
  Options described;
  DeclareListedRoute(described, scratch);
  const config::Type<Route> route = {
      described.ObjectShape(), [&config, &options](const Field& field) -> std::optional<Route> {
        // What is wrong with the sink's own keys is told once, not for each route.
        if (options.Has("url") && !options.Parsed("url")) return std::nullopt;
        Route base = config.base;
        if (!options.Has("status.reject")) base.reject &= ~base.success;
        if (!options.Has("status.success")) base.success &= ~base.reject;
        return ParseListedRoute(base, field);
      }};
  options.Add("routes", config.routes, config::ListOf(route), Unset(),
              "Up to 100, each with a `filter` and any of the keys above. The first whose filter "
              "holds takes the record, and a record that none takes is rejected.");
}

void CheckConfig(const Options& options, Config& config) {
  config.written = options.written();
  config.exposure = config::ExposureOf(options.Describe());
  if (config.routes.size() > kMaxRoutes)
    options.Fail("routes", absl::StrCat("takes at most ", kMaxRoutes));
  if (options.Has("routes")) return;
  CheckStatuses(options, config.base);
  CheckRoute(options, config.base);
  config.routes = {config.base};
}

}  // namespace oncesink::http_sink
