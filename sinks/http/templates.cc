#include "sinks/http/templates.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/http/settings.h"
#include "config/url_exposure.h"
#include "re2/re2.h"
#include "record/json_template.h"

namespace oncesink::http_sink {
namespace {

using config::Field;
using config::Node;
using config::Visibility;

std::string TextOf(const Value& value) {
  std::string text;
  if (!value.is_nullish()) AppendText(value, text);
  return text;
}

absl::Status FillEncoded(const Value& value, std::string& out) {
  http::AppendPercentEncoded(TextOf(value), out);
  return absl::OkStatus();
}

// Many servers decode a path before they resolve its dots, so encoding is not enough.
absl::Status FillPath(const Value& value, std::string& out) {
  if (value.is_nullish()) return absl::OkStatus();
  const std::string text = TextOf(value);
  const std::vector<std::string_view> steps = absl::StrSplit(text, absl::ByAnyChar("/\\"));
  const auto climbs = [](std::string_view step) {
    return step == "." || step == ".." || step.starts_with("..;");
  };
  if (text.find_first_not_of("/\\") == std::string::npos || std::ranges::any_of(steps, climbs))
    return BadData(Quoted(text), " would change the structure of the URL's path");
  return FillEncoded(value, out);
}

absl::Status FillHeader(const Value& value, std::string& out) {
  const std::string text = TextOf(value);
  if (!http::IsHeaderText(text))
    return BadData("a header cannot hold a line break or another control character");
  out += text;
  return absl::OkStatus();
}

absl::Status FillMethod(const Value& value, std::string& out) {
  const std::string method = absl::AsciiStrToUpper(TextOf(value));
  if (!std::ranges::contains(std::array{"POST", "PUT", "PATCH", "DELETE"}, method))
    return BadData(Describe(value), " is not POST, PUT, PATCH or DELETE");
  out += method;
  return absl::OkStatus();
}

absl::Status FillXml(const Value& value, std::string& out) {
  const std::string text = TextOf(value);
  const auto is_control = [](char c) {
    return c >= 0 && c < ' ' && c != '\t' && c != '\n' && c != '\r';
  };
  if (!IsUtf8(text) || std::ranges::any_of(text, is_control) || text.contains("\uFFFE") ||
      text.contains("\uFFFF"))
    return BadData("XML cannot hold binary data or control characters");
  // A parser turns line breaks in an attribute into spaces, unless they are written so.
  out += absl::StrReplaceAll(text, {{"&", "&amp;"},
                                    {"<", "&lt;"},
                                    {">", "&gt;"},
                                    {"\"", "&quot;"},
                                    {"'", "&apos;"},
                                    {"\t", "&#9;"},
                                    {"\n", "&#10;"},
                                    {"\r", "&#13;"}});
  return absl::OkStatus();
}

absl::StatusOr<Url> ParseUrl(std::string_view written) {
  ASSIGN_OR_RETURN(const Template text, Template::Parse(absl::StripAsciiWhitespace(written)));
  std::vector<Template::Part> parts = text.parts();
  std::string sample;
  for (Template::Part& part : parts) {
    sample += part.text;
    if (!part.hole) continue;
    const size_t host = sample.find("://");
    if (host == std::string::npos || sample.find_first_of("/?", host + 3) == std::string::npos)
      return BadData(
          "a record may not choose the host; put a / before the first hole, and use routes for "
          "several hosts");
    part.hole->fill = sample.contains('?') ? FillEncoded : FillPath;
    sample += 'x';
  }
  ASSIGN_OR_RETURN(std::string origin, http::OriginOf(sample));
  if (sample.contains('{'))
    return BadData("a hole takes two braces, as in {{key}}; write a plain one as %7B");
  if (sample.contains('#')) return BadData("what follows a # is never sent; write it as %23");
  return Url{Template(std::move(parts)), std::move(origin)};
}

absl::StatusOr<Template> ParseMethod(std::string_view written) {
  ASSIGN_OR_RETURN(const Template text, Template::Parse(absl::StripAsciiWhitespace(written)));
  if (text.only_hole() != nullptr) return text.With(FillMethod);
  const std::string method = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(written));
  const std::vector<std::string> known = {"POST", "PUT",   "PATCH", "DELETE",
                                          "GET",  "PURGE", "MERGE"};
  if (std::ranges::contains(known, method)) return Template({{method}});
  return BadData(Quoted(written), " is not a method such as POST, or one hole",
                 Suggestion(method, known));
}

absl::StatusOr<std::string> ParseHeaderName(std::string_view name) {
  RETURN_IF_ERROR(http::CheckHeaderName(name));
  return std::string(name);
}

absl::StatusOr<Template> ParseHeaderTemplate(std::string_view written) {
  written = absl::StripAsciiWhitespace(written);
  if (!http::IsHeaderText(written))
    return BadData("a header cannot hold a line break or another control character");
  ASSIGN_OR_RETURN(const Template text, Template::Parse(written));
  return text.With(FillHeader);
}

// It is hidden wherever it is fixed, since any text that is sent may be a key.
config::Exposure HiddenTemplate() { return {.visibility = Visibility::kHidden, .has_holes = true}; }

// Only headers whose meaning a standard fixes are known to be plain, or to be secrets.
config::Exposure HeaderExposure(std::string_view header) {
  constexpr std::string_view kPlain[] = {"accept",        "accept-encoding",  "accept-language",
                                         "cache-control", "content-encoding", "content-language",
                                         "content-type",  "prefer",           "user-agent"};
  constexpr std::string_view kSecret[] = {"authorization", "cookie", "proxy-authorization"};
  const std::string name = absl::AsciiStrToLower(header);
  if (name == "host") return {.visibility = Visibility::kPlain, .is_address = true};
  if (std::ranges::contains(kPlain, name)) return {Visibility::kPlain};
  if (std::ranges::contains(kSecret, name))
    return {.visibility = Visibility::kSecret, .has_holes = true};
  return HiddenTemplate();
}

std::optional<HeaderValue> ParseHeader(const Field& field) {
  const std::string& name = field.node().key;
  if (const absl::Status status = ParseHeaderName(name).status(); !status.ok())
    return field.Fail(status.message());
  std::optional<Template> text = HeaderTemplateType().parse(field);
  if (!text) return std::nullopt;
  if (text->has_holes() && absl::EqualsIgnoreCase(name, "Host"))
    return field.Fail("a record may not choose the host");
  return HeaderValue{*std::move(text), {field.node().text}};
}

std::optional<Template> ParseFormObject(const Field& field) {
  std::vector<Template::Part> parts;
  std::string text;
  bool ok = true;
  for (const Node& child : field.node().children) {
    const std::optional<Template> value = Template::Type().parse(field.Member(child, child.key));
    ok &= value.has_value();
    if (!value) continue;
    if (&child != field.node().children.data()) text += '&';
    http::AppendPercentEncoded(child.key, text);
    text += '=';
    for (const Template::Part& part : value->parts()) {
      http::AppendPercentEncoded(part.text, text);
      if (part.hole) parts.push_back({std::exchange(text, ""), part.hole});
    }
  }
  if (!ok) return std::nullopt;
  parts.push_back({text});
  return Template(std::move(parts)).With(FillEncoded);
}

std::optional<Template> ParseBody(BodyFormat format, const Field& field) {
  const Node::Kind kind = field.node().kind;
  if (kind == Node::Kind::kObject && format == BodyFormat::kForm) return ParseFormObject(field);
  if ((kind == Node::Kind::kObject || kind == Node::Kind::kList) && format == BodyFormat::kJson)
    return ParseJsonTemplate(field);
  const std::optional<Template> text = Template::Type().parse(field);
  if (!text) return std::nullopt;
  if (format != BodyFormat::kJson)
    return text->With(format == BodyFormat::kForm  ? FillEncoded
                      : format == BodyFormat::kXml ? FillXml
                                                   : nullptr);
  absl::StatusOr<Template> json = AsJson(*text);
  if (!json.ok())
    return field.Fail(
        absl::StrCat(json.status().message(), "; for a body that is not JSON, set body_format"));
  return *std::move(json);
}

// Spells each {{records}} as {{value}}, which the parser of templates knows. Returns how many there
// were.
int RenameRecordsHoles(Node& node) {
  static constexpr LazyRE2 kRecords = {R"(\{\{\s*records\s*\}\})"};
  int count = RE2::GlobalReplace(&node.text, *kRecords, "{{value}}");
  for (Node& child : node.children) count += RenameRecordsHoles(child);
  return count;
}

std::optional<Template> ParseBatchBody(const Field& field) {
  Node node = field.node();
  if (!node.is_container()) {
    const std::optional<std::string> text = field.Text();
    if (!text) return std::nullopt;
    node.text = absl::StrReplaceAll(*text, {{"${", "$${"}});
  }
  if (RenameRecordsHoles(node) != 1)
    return field.Fail(R"(must have {{records}} once, as in {"batch": "{{records}}"})");
  const std::optional<Template> json = ParseBody(BodyFormat::kJson, field.With(node));
  if (!json) return std::nullopt;
  std::vector<Template::Part> parts = json->parts();
  bool has_records = false;
  for (Template::Part& part : parts) {
    if (!part.hole) continue;
    const Selector& selector = part.hole->selector;
    if (selector.text() == "value" && !std::exchange(has_records, true)) {
      part.hole->fill = nullptr;
    } else if (selector.root() != Selector::Root::kPartition &&
               selector.root() != Selector::Root::kTopic) {
      return field.Fail(absl::StrCat("{{", selector.text(),
                                     "}} may differ among a request's records; put it into body"));
    }
  }
  Template wrapper(std::move(parts));
  const Partition partition;
  std::string sample;
  wrapper.Render({.partition = &partition, .value = Value::String(R"([""])")}, sample)
      .IgnoreError();
  if (!config::ParseJson(sample).ok())
    return field.Fail("{{records}} is an array, so it cannot be a part of a string");
  return wrapper;
}

}  // namespace

config::Type<Url> UrlType() {
  config::Exposure exposure = config::UrlExposure();
  exposure.has_holes = true;
  return config::Exposed(exposure, config::Parsed<Url>({"template"}, ParseUrl));
}
config::Type<Template> MethodType() {
  return config::Plain(config::Parsed<Template>({"template"}, ParseMethod));
}
config::Type<std::string> HeaderNameType() {
  return config::Plain(config::Parsed<std::string>({"text"}, ParseHeaderName));
}
config::Type<Template> HeaderTemplateType() {
  return config::Plain(config::Parsed<Template>(
      {"template", R"({"type": ["string", "number", "boolean"]})"}, ParseHeaderTemplate));
}

config::Type<config::Map<HeaderValue>> HeadersType() {
  return config::Exposed({.members = HeaderExposure},
                         config::MapOf<HeaderValue>({HeaderTemplateType().shape, ParseHeader}));
}

config::Type<Template> BodyType(const BodyFormat& format) {
  config::Shape shape = JsonOrTextType().shape;
  shape.exposure = HiddenTemplate();
  shape.exposure.is_json = true;
  return {shape, [&format](const Field& field) { return ParseBody(format, field); }};
}

config::Type<Template> BatchBodyType() {
  static constexpr BodyFormat kJson = BodyFormat::kJson;
  return {BodyType(kJson).shape, ParseBatchBody};
}

absl::Status AppendForm(const Value& object, std::string& out) {
  if (object.kind() != Value::Kind::kObject)
    return BadData("a form is made from an object, and the value is ", Describe(object),
                   "; set body");
  for (const Value& field : object.children()) {
    if (&field != object.children().data()) out += '&';
    http::AppendPercentEncoded(field.name(), out);
    out += '=';
    RETURN_IF_ERROR(FillEncoded(field, out));
  }
  return absl::OkStatus();
}

}  // namespace oncesink::http_sink
