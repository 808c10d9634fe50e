// Types whose text form holds other values: arrays, ranges, composites and hstore.

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "record/json.h"
#include "sinks/postgres/codec.h"

namespace oncesink::postgres_sink::internal {
namespace {

namespace oid = postgres::oid;

void AppendQuoted(std::string_view text, std::string& out) {
  out += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  out += '"';
}

absl::Status EncodeQuoted(const Value& value, const SqlType& type, const Encoding& encoding,
                          std::string& out) {
  std::string text;
  RETURN_IF_ERROR(Encode(value, type, encoding, text));
  AppendQuoted(text, out);
  return absl::OkStatus();
}

// Whether the server would read its text by DateStyle, TimeZone, IntervalStyle or lc_monetary, or
// would round it.
bool NeedsRewriting(const SqlType& type) {
  if (type.element != nullptr) return false;
  return table::IsTimeKind(KindOf(type)) || type.oid == oid::kMoney ||
         (type.oid == oid::kNumeric && type.modifier >= 0) ||
         std::ranges::any_of(type.parts, NeedsRewriting);
}

// Takes a field or a bound up to one of `ends`, and returns it without its quoting.
std::string TakePart(std::string_view& text, std::string_view ends) {
  std::string part;
  size_t at = 0;
  for (bool is_quoted = false; at < text.size() && (is_quoted || !ends.contains(text[at])); ++at) {
    const bool escapes = text[at] == '\\' || (is_quoted && text.substr(at).starts_with("\"\""));
    if (escapes && at + 1 < text.size()) {
      part += text[++at];
    } else if (text[at] == '"') {
      is_quoted = !is_quoted;
    } else {
      part += text[at];
    }
  }
  text.remove_prefix(at);
  return part;
}

// Copies a range or a composite from the start of `text`, with those parts written so that the
// server does neither. Returns whether it is well formed.
absl::StatusOr<bool> Rewrite(std::string_view& text, const SqlType& type, const Encoding& encoding,
                             std::string& out) {
  const bool is_range = type.kind == SqlType::Kind::kRange;
  if (is_range && absl::StartsWithIgnoreCase(text, "empty")) {
    out += text.substr(0, 5);
    text.remove_prefix(5);
    return true;
  }
  if (!text.starts_with('(') && !(is_range && text.starts_with('['))) return false;
  const size_t count = is_range ? 2 : type.parts.size();
  for (size_t i = 0; i < count; ++i) {
    out += text[0];
    text.remove_prefix(1);
    const std::string_view written = text;
    const std::string part = TakePart(text, is_range ? ",)]" : ",)");
    if (text.empty() || (text[0] == ',') != (i + 1 < count)) return false;
    const SqlType& part_type = type.parts[is_range ? 0 : i];
    // With a currency's sign, it is in the server's own form.
    const bool is_own_money = part_type.oid == oid::kMoney &&
                              part.find_first_not_of("0123456789.,+-eE ") != std::string::npos;
    if (!NeedsRewriting(part_type) || is_own_money) {
      out += written.substr(0, written.size() - text.size());
    } else if (!absl::StripAsciiWhitespace(part).empty()) {
      RETURN_IF_ERROR(EncodeQuoted(Value::String(part), part_type, encoding, out));
    }
  }
  out += text[0];
  text.remove_prefix(1);
  return true;
}

absl::StatusOr<bool> RewriteRanges(std::string_view& text, const SqlType& range,
                                   const Encoding& encoding, std::string& out) {
  if (!text.starts_with('{')) return false;
  while (text.starts_with('{') || text.starts_with(',')) {
    out += text[0];
    text = absl::StripLeadingAsciiWhitespace(text.substr(1));
    if (text.starts_with('}')) break;
    ASSIGN_OR_RETURN(const bool is_range, Rewrite(text, range, encoding, out));
    if (!is_range) return false;
    text = absl::StripLeadingAsciiWhitespace(text);
  }
  out += '}';
  return std::exchange(text, "") == "}";
}

}  // namespace

absl::Status EncodeArray(const Value& array, const SqlType& element, const Encoding& encoding,
                         std::string& out) {
  if (array.kind() != Value::Kind::kArray) return BadData(Describe(array), " is not an array");
  const bool holds_arrays =
      element.oid == oid::kJson || element.oid == oid::kJsonb || element.element != nullptr;
  out += '{';
  for (const Value& item : array.children()) {
    if (&item != array.children().data()) out += element.delimiter;
    if (item.is_nullish()) {
      out += "NULL";
    } else if (item.kind() == Value::Kind::kArray && !holds_arrays) {
      if (item.children().empty())
        return BadData("Postgres cannot keep an empty array inside an array");
      RETURN_IF_ERROR(EncodeArray(item, element, encoding, out));
    } else {
      RETURN_IF_ERROR(EncodeQuoted(item, element, encoding, out));
    }
  }
  out += '}';
  return absl::OkStatus();
}

absl::Status EncodeLiteral(const Value& value, const SqlType& type, const Encoding& encoding,
                           std::string& out) {
  const auto malformed = [&] {
    return BadData(Describe(value), type.kind == SqlType::Kind::kComposite
                                        ? " is not a row in text, such as (1,2024-10-04)"
                                    : type.kind == SqlType::Kind::kRange
                                        ? " is not a range such as [2024-10-04,2024-10-05)"
                                        : " is not a set of ranges such as {[1,3),[5,7)}");
  };
  // The array [1,3] would pass for a range, though it says nothing of its ends.
  if (value.is_container()) return malformed();
  if (!NeedsRewriting(type)) return EncodeText(value, type, out);
  if (value.text().contains('\0')) return malformed();
  std::string_view text = table::Trimmed(value);
  ASSIGN_OR_RETURN(const bool is_well_formed,
                   type.kind == SqlType::Kind::kMultirange
                       ? RewriteRanges(text, type.parts[0], encoding, out)
                       : Rewrite(text, type, encoding, out));
  return is_well_formed && text.empty() ? absl::OkStatus() : malformed();
}

absl::Status EncodeHstore(const Value& value, const SqlType& type, std::string& out) {
  Arena arena;
  Value pairs = value;
  if (!value.is_container()) {
    // With no schema, Debezium's JSON is a string. Any other is in hstore's own form.
    if (!table::Trimmed(value).starts_with('{') || !table::Trimmed(value).ends_with('}'))
      return EncodeText(value, type, out);
    ASSIGN_OR_RETURN(pairs, JsonParser().Parse(arena.Copy(value.text()), arena));
  }
  // Of a repeated key the last counts, where hstore would keep any.
  std::map<std::string_view, Value> entries;
  for (const Value& pair : pairs.children()) {
    // A Connect map whose keys are not strings is an array of pairs.
    const bool is_field = pairs.kind() == Value::Kind::kObject;
    const Value key = is_field ? Value::String(pair.name()) : pair.Item(0);
    const Value item = is_field ? pair : pair.Item(1);
    if (key.is_nullish() || key.is_container() || (!is_field && pair.children().size() != 2))
      return BadData(Describe(value), " is not a map");
    if (item.is_container())
      return BadData(Describe(key), " holds ", Describe(item), ", and hstore holds only text");
    entries[key.text()] = item;
  }
  const SqlType text = {.oid = oid::kText, .category = 'S'};
  const size_t start = out.size();
  for (const auto& [key, item] : entries) {
    if (out.size() > start) out += ',';
    RETURN_IF_ERROR(EncodeQuoted(Value::StringOrBytes(key), text, {}, out));
    out += "=>";
    if (item.is_nullish()) {
      out += "NULL";
    } else {
      RETURN_IF_ERROR(EncodeQuoted(item, text, {}, out));
    }
  }
  return absl::OkStatus();
}

}  // namespace oncesink::postgres_sink::internal
