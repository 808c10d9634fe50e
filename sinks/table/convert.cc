#include "sinks/table/convert.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace oncesink::table {
namespace {

constexpr std::array<int8_t, 256> kHexValues = [] {
  std::array<int8_t, 256> values{};
  values.fill(-1);
  for (int8_t i = 0; i < 16; ++i) values["0123456789abcdef"[i]] = values["0123456789ABCDEF"[i]] = i;
  return values;
}();

std::optional<Uuid> ParseUuid(std::string_view text) {
  absl::ConsumePrefix(&text, "urn:uuid:");
  if (text.starts_with('{') && text.ends_with('}')) text = text.substr(1, text.size() - 2);
  Uuid bytes{};
  // A dash may stand after any four digits.
  for (size_t i = 0; i < bytes.size(); i += 2) {
    if (i > 0 && text.starts_with('-')) text.remove_prefix(1);
    if (text.size() < 4) return std::nullopt;
    const auto digit = [&](size_t at) -> int { return kHexValues[static_cast<uint8_t>(text[at])]; };
    const int digits = digit(0) << 12 | digit(1) << 8 | digit(2) << 4 | digit(3);
    if (digits < 0) return std::nullopt;
    bytes[i] = static_cast<char>(digits >> 8);
    bytes[i + 1] = static_cast<char>(digits);
    text.remove_prefix(4);
  }
  return text.empty() ? std::optional(bytes) : std::nullopt;
}

// Returns the bytes that a string spells.
absl::StatusOr<std::string> ParseBytes(const Value& value, const ValueRules& rules) {
  std::string_view text = value.text();
  // With its dashes, a UUID is also valid base64.
  const std::optional<Uuid> uuid = text.contains('-') ? ParseUuid(text) : std::nullopt;
  if (uuid && value.type() == DeclaredType::kUuid) return std::string(uuid->data(), uuid->size());
  if (uuid) return BadData(Describe(value), " is a UUID; give it a column of type uuid");

  std::string bytes;
  const bool is_string = value.kind() == Value::Kind::kString;
  if (absl::ConsumePrefix(&text, "\\x") || rules.bytes_are_hex) {
    if (is_string && absl::HexStringToBytes(text, &bytes)) return bytes;
    return BadData(Describe(value), " is not pairs of hex digits and nothing else");
  }
  // Padding is required, or most short words would pass for base64.
  if (is_string && text.size() % 4 == 0 && !text.contains(' ') && !text.contains('.') &&
      (absl::Base64Unescape(text, &bytes) || absl::WebSafeBase64Unescape(text, &bytes)))
    return bytes;
  return BadData(Describe(value),
                 " is neither padded base64 nor \\x followed by hex digits; for plain hex, set "
                 "format.binary");
}

}  // namespace

absl::StatusOr<bool> ToBoolean(const Value& value) {
  bool truth = false;
  if (absl::SimpleAtob(value.kind() == Value::Kind::kBool ? value.text() : Trimmed(value), &truth))
    return truth;
  return BadData(Describe(value), " is not true or false");
}

absl::StatusOr<Uuid> ToUuid(const Value& value, const ValueRules& rules) {
  if (const std::optional<Uuid> written = ParseUuid(Trimmed(value))) return *written;
  std::string storage;
  const std::string_view bytes = ToBytes(value, rules, storage).value_or("");
  Uuid uuid{};
  if (bytes.size() != uuid.size()) return BadData(Describe(value), " is not a UUID, nor 16 bytes");
  bytes.copy(uuid.data(), uuid.size());
  return uuid;
}

absl::StatusOr<std::string_view> ToBytes(const Value& value, const ValueRules& rules,
                                         std::string& storage) {
  if (value.kind() == Value::Kind::kBytes) return value.text();
  ASSIGN_OR_RETURN(storage, ParseBytes(value, rules));
  return std::string_view(storage);
}

bool IsJsonDocument(const Value& value, const ValueRules& rules) {
  if (value.kind() != Value::Kind::kString) return false;
  if (value.type() == DeclaredType::kJsonText) return true;
  const bool is_untyped = value.type() == DeclaredType::kNone;
  return (is_untyped || value.type() == DeclaredType::kText) &&
         rules.parses_json_text.value_or(rules.is_from_debezium && is_untyped);
}

std::string_view Trimmed(const Value& value) {
  if (value.kind() == Value::Kind::kNumber) return value.text();
  if (value.kind() != Value::Kind::kString) return "";
  const std::string_view text = value.text();
  const bool is_trim = !text.empty() && text.front() > ' ' && text.back() > ' ';
  return is_trim ? text : absl::StripAsciiWhitespace(text);
}

int InfinitySign(std::string_view text) {
  // Debezium's, for decimals that it writes as strings.
  if (text == "POSITIVE_INFINITY") return 1;
  if (text == "NEGATIVE_INFINITY") return -1;
  const int sign = absl::ConsumePrefix(&text, "-") ? -1 : 1;
  if (sign > 0) absl::ConsumePrefix(&text, "+");
  return absl::EqualsIgnoreCase(text, "infinity") || absl::EqualsIgnoreCase(text, "inf") ? sign : 0;
}

absl::Status TooPrecise(const Value& value) {
  return BadData(
      Describe(value),
      " has more digits than the column keeps; to allow that, set sink.on_precision_loss to round");
}

absl::Status OutOfRange(const Value& value) { return BadData(Describe(value), " is out of range"); }

}  // namespace oncesink::table
