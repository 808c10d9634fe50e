#include "record/value.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "base/text.h"
#include "re2/re2.h"

namespace oncesink {

Value Value::StringOrBytes(std::string_view bytes) {
  return IsUtf8(bytes) ? String(bytes) : Bytes(bytes);
}

// A container's text lies just before its children.
Value Value::Json(std::string_view text, const Value& parsed, Arena& arena) {
  if (!parsed.is_container()) return String(text).As(DeclaredType::kJson);
  const absl::Span<Value> kept = arena.Make<Value>(parsed.children().size() + 1);
  kept[0] = String(text);
  std::ranges::copy(parsed.children(), kept.begin() + 1);
  return Value(parsed.kind_, kept.subspan(1)).As(DeclaredType::kJson);
}

std::string_view Value::json_text() const {
  if (type_ != DeclaredType::kJson || is_nullish()) return "";
  return is_container() ? std::prev(children().data())->text() : text();
}

Value Value::Field(std::string_view name) const {
  if (kind_ != Kind::kObject) return {};
  const absl::Span<const Value> fields = children();
  for (size_t i = fields.size(); i-- > 0;) {
    if (fields[i].name() == name) return fields[i];
  }
  return {};
}

Value Value::Item(size_t index) const {
  return kind_ == Kind::kArray && index < size_ ? children()[index] : Value();
}

bool LooksLikeDocument(const Value& value) {
  if (value.text().empty()) return false;
  // A brace or a bracket alone, as in "[deleted]", is too common in text.
  static constexpr LazyRE2 kStart = {
      R"(^\x{FEFF}?[\s"\\]*(\{\s*\\*"|\[\s*(\\*"|\{|\[|-?\d[\d.]*\s*(,|\]\s*$))))"};
  return RE2::PartialMatch(value.text(), *kStart);
}

void AppendJson(const Value& value, std::string& out) {
  if (const std::string_view text = value.json_text(); !text.empty()) {
    out += text;
    return;
  }
  switch (value.kind()) {
    case Value::Kind::kAbsent:
      out += "null";
      return;
    case Value::Kind::kNull:
    case Value::Kind::kBool:
    case Value::Kind::kNumber:
      out += value.text();
      return;
    case Value::Kind::kString:
      return AppendJsonString(value.text(), out);
    case Value::Kind::kBytes:
      return AppendJsonString(absl::Base64Escape(value.text()), out);
    case Value::Kind::kArray:
    case Value::Kind::kObject:
      break;
  }
  const bool object = value.kind() == Value::Kind::kObject;
  out += object ? '{' : '[';
  for (const Value& child : value.children()) {
    if (&child != value.children().data()) out += ',';
    if (object) {
      AppendJsonString(child.name(), out);
      out += ':';
    }
    AppendJson(child, out);
  }
  out += object ? '}' : ']';
}

void AppendText(const Value& value, std::string& out) {
  if (value.is_container()) return AppendJson(value, out);
  out += value.text();
}

std::string Describe(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kAbsent:
      return "nothing";
    case Value::Kind::kString:
      return Quoted(value.text());
    case Value::Kind::kBytes:
      return "binary data";
    case Value::Kind::kArray:
      return "an array";
    case Value::Kind::kObject:
      return "an object";
    default:
      return Printable(value.text(), 80);
  }
}

}  // namespace oncesink
