#include "record/json_template.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/text.h"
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

}  // namespace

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
  Arena arena;
  const absl::Status valid = JsonParser().Parse(arena.Copy(sample), arena).status();
  if (!valid.ok()) return At("with its holes filled", valid);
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
  const auto from_text =
      config::Parsed<Template>({}, [](std::string_view written) -> absl::StatusOr<Template> {
        ASSIGN_OR_RETURN(Template text, Template::Parse(written));
        return BeginsLikeJson(text) ? AsJson(text) : std::move(text);
      });
  return {{"template, as text or JSON", R"({"type": ["string", "number", "object", "array"]})",
           /*open=*/true},
          [from_text](const Field& field) {
            const bool is_json =
                field.node().kind == Node::Kind::kObject || field.node().kind == Node::Kind::kList;
            return is_json ? ParseJsonTemplate(field) : from_text.parse(field);
          }};
}

}  // namespace oncesink
