#include "sinks/http/request_builder.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "base/hash.h"

namespace oncesink::http_sink {
namespace {

// Servers refuse more with a status that is retried without end.
constexpr size_t kLongestLine = 8000;

absl::Status RenderLine(std::string_view what, const Template& text, const Record& record,
                        std::string& out) {
  RETURN_IF_ERROR(At(what, text.Render(record, out)));
  if (out.size() <= kLongestLine || !text.has_holes()) return absl::OkStatus();
  return BadData(what, " would be longer than ", kLongestLine, " bytes");
}

// The path says what is deleted, if it has holes. A query may then hold anything else.
absl::Status CheckFindsDeleted(const Template& url, const Record& tombstone) {
  const auto query = std::ranges::find_if(
      url.parts(), [](const Template::Part& part) { return part.text.contains('?'); });
  const Template path(std::vector(url.parts().begin(), query));
  if (path.has_holes()) return path.CheckFindsDeleted(tombstone);
  Selector::Scratch scratch;
  const auto is_filled = [&](const Template::Part& part) {
    return part.hole && !part.hole->selector.Pick(tombstone, scratch).is_nullish();
  };
  return std::ranges::any_of(url.parts(), is_filled) ? absl::OkStatus()
                                                     : url.CheckFindsDeleted(tombstone);
}

absl::Status Address(const Route& route, const Record& record, Message& message) {
  RETURN_IF_ERROR(At(
      "method",
      (record.is_tombstone() ? route.delete_method : route.method).Render(record, message.method)));
  RETURN_IF_ERROR(record.CheckFollowsItsWrite());
  if (record.is_tombstone() && message.method == "DELETE")
    RETURN_IF_ERROR(At("url", CheckFindsDeleted(route.url->text, record)));
  RETURN_IF_ERROR(RenderLine("url", route.url->text, record, message.url));
  for (const auto& [name, value] : route.headers) {
    if (!value.text.has_holes()) continue;
    std::string text;
    RETURN_IF_ERROR(RenderLine("header " + name, value.text, record, text));
    if (!absl::StripAsciiWhitespace(text).empty())
      message.headers.push_back(absl::StrCat(name, ": ", text));
  }
  if (!route.key) return absl::OkStatus();
  RETURN_IF_ERROR(RenderLine("idempotency.key", *route.key, record, message.key));
  // A receiver would take "a " for "a".
  if (message.key.empty() || absl::StripAsciiWhitespace(message.key) != message.key)
    return BadData("idempotency.key is empty, or has a space at one end");
  return absl::OkStatus();
}

}  // namespace

uint32_t Message::Digest() const {
  const auto of = [](std::string_view bytes) {
    return LoadBigEndian<uint32_t>(StableHash(bytes).data());
  };
  return (of(key) + key_style) * 31 + (body ? of(*body) : 0);
}

bool Message::GoesWith(const planned::Request& other) const {
  const auto& message = static_cast<const Message&>(other);
  return method == message.method && url == message.url && headers == message.headers &&
         topic == message.topic;
}

absl::StatusOr<const planned::Route*> RequestBuilder::RouteOf(const Record& record) const {
  const auto route =
      std::ranges::find_if(config_.routes, [&](const Route& r) { return r.filter.Passes(record); });
  const bool found = route != config_.routes.end();
  for (const Route& tested : std::ranges::subrange(config_.routes.begin(), route + (found ? 1 : 0)))
    RETURN_IF_ERROR(At("a route's filter", tested.filter.CheckReach(record)));
  if (record.is_tombstone() && !(found ? *route : config_.base).sends_tombstones) return nullptr;
  if (!found)
    return BadData("no route's filter holds; to drop such records, give the connector a filter");
  return &*route;
}

absl::StatusOr<std::unique_ptr<planned::Request>> RequestBuilder::Build(
    const planned::Route& route, absl::Span<const Record* const> records,
    const RequestKey& key) const {
  auto message = std::make_unique<Message>();
  RETURN_IF_ERROR(Fill(static_cast<const Route&>(route), records, key, *message));
  return message;
}

absl::Status RequestBuilder::Fill(const Route& route, absl::Span<const Record* const> records,
                                  const RequestKey& key, Message& message) const {
  const Record& first = *records.front();
  message.key_style = route.key_style;
  message.is_of_tombstone = first.is_tombstone();
  message.records = records.size();
  if (route.batch_body && route.batch_body->parts().size() > 2) message.topic = first.topic();
  RETURN_IF_ERROR(Address(route, first, message));
  if (!route.key) message.key = key.text();
  const bool is_bare_delete =
      message.method == "DELETE" && (first.is_tombstone() || (!route.body && !route.joins()));
  if (message.method == "GET" || is_bare_delete) return absl::OkStatus();
  std::string& body = message.body.emplace();
  if (first.is_tombstone() && !route.body) return absl::OkStatus();
  RETURN_IF_ERROR(At(
      "body", route.joins() ? AppendJoined(route, records, body) : AppendBody(route, first, body)));
  if (!route.batch_body) return absl::OkStatus();
  const std::string array = std::exchange(body, {});
  Record whole = first;
  whole.value = Value::String(array);
  return At("batch_body", route.batch_body->Render(whole, body));
}

absl::Status RequestBuilder::AppendBody(const Route& route, const Record& record,
                                        std::string& out) const {
  if (route.body) return route.body->Render(record, out);
  if (route.body_format == BodyFormat::kForm && value_has_fields_)
    return AppendForm(record.value, out);
  // Text that is sent alone may well be JSON, but it must not break out of an array.
  if (route.body_format == BodyFormat::kJson &&
      (!record.is_verbatim || (!value_has_fields_ && route.joins()))) {
    AppendJson(record.value, out);
  } else if (!record.is_verbatim || !value_has_fields_) {
    AppendText(record.value, out);
  } else {
    out += absl::StripPrefix(*record.value_bytes, "\xEF\xBB\xBF");
  }
  return absl::OkStatus();
}

absl::Status RequestBuilder::AppendJoined(const Route& route,
                                          absl::Span<const Record* const> records,
                                          std::string& out) const {
  const bool lines = route.sends_lines();
  const auto is_break = [](char c) { return c == '\n' || c == '\r'; };
  for (const Record* record : records) {
    if (!lines) out += out.empty() ? '[' : ',';
    const size_t start = out.size();
    RETURN_IF_ERROR(AppendBody(route, *record, out));
    if (!lines) continue;
    const absl::Span<char> line = absl::MakeSpan(out).subspan(start);
    if (route.body_format == BodyFormat::kJson) std::ranges::replace_if(line, is_break, ' ');
    if (std::ranges::any_of(line, is_break))
      return BadData("a line break would make two lines of one record");
    out += '\n';
  }
  if (!lines) out += ']';
  return absl::OkStatus();
}

}  // namespace oncesink::http_sink
