#include "record/json_template.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/text.h"
#include "re2/re2.h"
#include "record/json.h"

namespace oncesink {
namespace {

using config::Field;
using config::Node;
using Parts = std::vector<Template::Part>;

void AppendUnquoted(std::string_view text, std::string& out) {
  const size_t start = out.size();
  AppendJsonString(text, out);
  out.pop_back();
  out.erase(start, 1);
}

absl::Status FillValue(const Value& value, std::string& out) {
  AppendJson(value, out);
  return absl::OkStatus();
}

absl::Status FillInString(const Value& value, std::string& out) {
  std::string text;
  if (!value.is_nullish()) AppendText(value, text);
  AppendUnquoted(value.kind() == Value::Kind::kBytes ? absl::Base64Escape(text) : text, out);
  return absl::OkStatus();
}

absl::Status CheckJson(std::string_view text) {
  thread_local JsonParser parser;
  thread_local Arena arena;
  const absl::Status status = parser.Parse(arena.Copy(text), arena).status();
  arena.Clear();
  return status;
}

absl::Status CheckFilled(std::string_view text) {
  return At("with its holes filled", CheckJson(text));
}

absl::Status FillQuotedText(const Value& value, std::string& out) {
  std::string text;
  if (!value.is_nullish()) AppendText(value, text);
  if (value.kind() == Value::Kind::kBytes && !IsUtf8(text))
    return BadData(
        "a JSON string cannot hold binary data; a template that is written as an object encodes "
        "it");
  AppendUnquoted(text, out);
  return absl::OkStatus();
}

// A part of a number cannot add a field, and neither can one whole value.
absl::Status FillBareText(const Value& value, std::string& out) {
  const size_t start = out.size();
  if (!value.is_nullish()) AppendText(value, out);
  const std::string_view text = std::string_view(out).substr(start);
  if (value.is_container() || text.find_first_not_of("0123456789.+-eE") == std::string_view::npos ||
      CheckJson(text).ok())
    return absl::OkStatus();
  return BadData(Describe(value), " is not JSON; to make a string of it, put the hole in quotes");
}

// The text that comes after the last hole.
std::string& Tail(Parts& parts) {
  return (parts.empty() || parts.back().hole ? parts.emplace_back() : parts.back()).text;
}

bool AddString(const Field& field, Parts& parts) {
  const std::optional<Template> text = Template::Type().parse(field);
  if (!text) return false;
  Tail(parts) += '"';
  for (const Template::Part& part : text->parts()) {
    AppendUnquoted(part.text, Tail(parts));
    parts.back().hole = part.hole;
  }
  Tail(parts) += '"';
  return true;
}

bool AddNode(const Field& field, Parts& parts) {
  const Node& node = field.node();
  if (node.kind == Node::Kind::kString) return AddString(field, parts);
  const bool is_object = node.kind == Node::Kind::kObject;
  if (!is_object && node.kind != Node::Kind::kList) {
    Tail(parts) += node.kind == Node::Kind::kNull ? "null" : node.text;
    return true;
  }
  bool ok = true;
  Tail(parts) += is_object ? '{' : '[';
  for (size_t i = 0; i < node.children.size(); ++i) {
    const Node& child = node.children[i];
    if (i > 0) Tail(parts) += ',';
    if (is_object) {
      ok &= AddString(field.Member({Node::Kind::kString, "", child.key}, child.key), parts);
      Tail(parts) += ':';
    }
    ok &= AddNode(is_object ? field.Member(child, child.key) : field.Element(child, i), parts);
  }
  Tail(parts) += is_object ? '}' : ']';
  return ok;
}

// Follows JSON text far enough to know whether it is inside a string.
struct Quotes {
  void Pass(std::string_view text) {
    just_opened = false;
    for (const char c : text) {
      const bool is_quote = c == '"' && !escaped;
      escaped = inside && c == '\\' && !escaped;
      inside ^= static_cast<int>(is_quote);
      just_opened = is_quote && inside;
    }
  }

  bool inside = false;
  bool just_opened = false;
  bool escaped = false;
};

// A field's name must stay a string.
bool ClosesValue(std::string_view text) {
  return text.starts_with('"') &&
         !absl::StripLeadingAsciiWhitespace(text.substr(1)).starts_with(':');
}

bool BeginsLikeJson(const Template& text) {
  if (text.parts().empty()) return false;
  std::string_view start = absl::StripLeadingAsciiWhitespace(text.parts()[0].text);
  if (!start.starts_with('{') && !start.starts_with('[')) return false;
  const bool is_list = start.starts_with('[') && !text.parts().back().hole &&
                       absl::StripTrailingAsciiWhitespace(text.parts().back().text).ends_with(']');
  start = absl::StripLeadingAsciiWhitespace(start.substr(1));
  if (is_list && start.empty()) return true;
  return start.starts_with('"') || start.starts_with('{');
}

// Such text is not meant to be one document: it may be several lines of JSON, or have a suffix.
bool FollowsADocument(std::string_view text) {
  Quotes quotes;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    quotes.Pass(text.substr(i, 1));
    if (quotes.inside) continue;
    if (text[i] == '{' || text[i] == '[') ++depth;
    if ((text[i] == '}' || text[i] == ']') && --depth == 0)
      return CheckJson(text.substr(0, i + 1)).ok();
  }
  return false;
}

// Only quotes tell JSON from text such as [{{value.level}}] or a Redis hash tag. Where it is JSON,
// the holes are filled so that it stays JSON.
absl::StatusOr<Template> GuardIfJson(Template text) {
  if (!text.has_holes()) return text;
  Parts parts = EscapingInsideQuotes(text).parts();
  std::string sample;
  bool has_bare_hole = false;
  for (Template::Part& part : parts) {
    sample += part.text;
    if (!part.hole) continue;
    const bool is_bare = part.hole->fill == nullptr;
    if (is_bare) part.hole->fill = FillBareText;
    has_bare_hole |= is_bare;
    sample += is_bare ? '1' : 'x';
  }
  static constexpr LazyRE2 kSurely = {R"(^\s*(\[\s*)?\{\s*")"};
  static constexpr LazyRE2 kPerhaps = {R"((?s)^\s*\[.*")"};
  const absl::Status valid = CheckFilled(sample);
  if (!RE2::PartialMatch(sample, *kSurely) && !(valid.ok() && RE2::PartialMatch(sample, *kPerhaps)))
    return text;
  if (!valid.ok() && FollowsADocument(sample)) return EscapingInsideQuotes(text);
  RETURN_IF_ERROR(valid);
  return Template(std::move(parts), has_bare_hole ? CheckFilled : nullptr);
}

// `from_text` is for a template that is written as a string.
config::Type<Template> JsonOr(absl::StatusOr<Template> (*from_text)(Template)) {
  const auto string_type = config::Parsed<Template>(
      {}, [from_text](std::string_view written) -> absl::StatusOr<Template> {
        ASSIGN_OR_RETURN(Template text, Template::Parse(written));
        return from_text(std::move(text));
      });
  return {{.name = "template, as text or JSON",
           .schema = R"({"type": ["string", "number", "object", "array"]})",
           .open = true,
           .exposure = {.visibility = config::Visibility::kPlain, .is_json = true}},
          [string_type](const Field& field) {
            return field.node().is_container() ? ParseJsonTemplate(field)
                                               : string_type.parse(field);
          }};
}

}  // namespace

Template EscapingInsideQuotes(const Template& text) {
  Parts parts = text.parts();
  Quotes quotes;
  for (Template::Part& part : parts) {
    quotes.Pass(part.text);
    if (part.hole && quotes.inside) part.hole->fill = FillQuotedText;
  }
  return Template(std::move(parts));
}

absl::StatusOr<Template> AsJson(const Template& text) {
  Parts parts = text.parts();
  Quotes quotes;
  std::string sample;
  for (size_t i = 0; i < parts.size(); ++i) {
    Template::Part& part = parts[i];
    quotes.Pass(part.text);
    if (part.hole && quotes.just_opened && i + 1 < parts.size() && ClosesValue(parts[i + 1].text)) {
      part.text.pop_back();
      parts[i + 1].text.erase(0, 1);
      quotes.inside = false;
    }
    sample += part.text;
    if (!part.hole) continue;
    part.hole->fill = quotes.inside ? FillInString : FillValue;
    sample += quotes.inside ? "x" : "null";
  }
  RETURN_IF_ERROR(CheckFilled(sample));
  return Template(std::move(parts));
}

std::optional<Template> ParseJsonTemplate(const Field& field) {
  Parts parts;
  if (!AddNode(field, parts)) return std::nullopt;
  absl::StatusOr<Template> json = AsJson(Template(std::move(parts)));
  if (!json.ok()) return field.Fail(json.status().message());
  return *std::move(json);
}

config::Type<Template> JsonOrTextType() {
  return JsonOr([](Template text) {
    return BeginsLikeJson(text) ? AsJson(text) : GuardIfJson(std::move(text));
  });
}

config::Type<Template> JsonOrLiteralTextType() { return JsonOr(GuardIfJson); }

}  // namespace oncesink
