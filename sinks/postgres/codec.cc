#include "sinks/postgres/codec.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "record/decimal.h"

namespace oncesink::postgres_sink {
namespace {

namespace oid = postgres::oid;
using internal::EncodeText;
using internal::Trimmed;

// Postgres adds the size of a length word to the modifiers of character types.
constexpr int32_t kModifierBias = 4;

constexpr std::array<int8_t, 256> kHexValues = [] {
  std::array<int8_t, 256> values{};
  values.fill(-1);
  for (int8_t i = 0; i < 16; ++i) values["0123456789abcdef"[i]] = values["0123456789ABCDEF"[i]] = i;
  return values;
}();

absl::Status EncodeBool(const Value& value, const Encoding& encoding, std::string& out) {
  bool truth = false;
  if (!absl::SimpleAtob(value.kind() == Value::Kind::kBool ? value.text() : Trimmed(value),
                        &truth)) {
    return BadData(Describe(value), " is not true or false");
  }
  out += encoding.binary ? static_cast<char>(truth) : truth ? 't' : 'f';
  return absl::OkStatus();
}

using Uuid = std::array<char, 16>;

std::optional<Uuid> ParseUuid(std::string_view text) {
  absl::ConsumePrefix(&text, "urn:uuid:");
  if (text.starts_with('{') && text.ends_with('}')) text = text.substr(1, text.size() - 2);
  Uuid bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i > 0 && i % 2 == 0 && text.starts_with('-')) text.remove_prefix(1);
    const int high = text.size() < 2 ? -1 : kHexValues[static_cast<uint8_t>(text[0])];
    const int low = high < 0 ? -1 : kHexValues[static_cast<uint8_t>(text[1])];
    if (low < 0) return std::nullopt;
    bytes[i] = static_cast<char>(high << 4 | low);
    text.remove_prefix(2);
  }
  return text.empty() ? std::optional(bytes) : std::nullopt;
}

// The bytes that a string spells.
absl::StatusOr<std::string> ParseBytes(const Value& value, const Encoding& encoding) {
  std::string_view text = value.text();
  // With its dashes, a UUID is also valid base64.
  const std::optional<Uuid> uuid = text.contains('-') ? ParseUuid(text) : std::nullopt;
  if (uuid && value.type() == DeclaredType::kUuid) return std::string(uuid->data(), uuid->size());
  if (uuid) return BadData(Describe(value), " is a UUID; give it a column of type uuid");

  std::string bytes;
  const bool is_string = value.kind() == Value::Kind::kString;
  if (absl::ConsumePrefix(&text, "\\x") || encoding.bytes_are_hex) {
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

void AppendBytes(std::string_view bytes, std::string_view text_prefix, const Encoding& encoding,
                 std::string& out) {
  if (encoding.binary) {
    out += bytes;
  } else {
    absl::StrAppend(&out, text_prefix, absl::BytesToHexString(bytes));
  }
}

absl::Status EncodeUuid(const Value& value, const Encoding& encoding, std::string& out) {
  if (const std::optional<Uuid> uuid = ParseUuid(Trimmed(value))) {
    AppendBytes({uuid->data(), uuid->size()}, "", encoding, out);
    return absl::OkStatus();
  }
  const std::string bytes = value.kind() == Value::Kind::kBytes
                                ? std::string(value.text())
                                : ParseBytes(value, encoding).value_or("");
  if (bytes.size() != Uuid().size())
    return BadData(Describe(value), " is not a UUID, nor 16 bytes");
  AppendBytes(bytes, "", encoding, out);
  return absl::OkStatus();
}

absl::Status EncodeBytes(const Value& value, const Encoding& encoding, std::string& out) {
  if (value.kind() == Value::Kind::kBytes) {
    AppendBytes(value.text(), "\\x", encoding, out);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::string bytes, ParseBytes(value, encoding));
  AppendBytes(bytes, "\\x", encoding, out);
  return absl::OkStatus();
}

absl::Status EncodeJson(const Value& value, const SqlType& type, const Encoding& encoding,
                        std::string& out) {
  if (type.oid == oid::kJsonb && encoding.binary) out += '\1';  // The format's version.
  const bool is_untyped = value.type() == DeclaredType::kNone;
  const bool is_document =
      value.type() == DeclaredType::kJsonText ||
      ((is_untyped || value.type() == DeclaredType::kText) &&
       encoding.parses_json_text.value_or(encoding.is_from_debezium && is_untyped));
  if (value.kind() == Value::Kind::kString && is_document) return EncodeText(value, type, out);
  AppendJson(value, out);
  return absl::OkStatus();
}

// Debezium's decimal of no fixed scale, in JSON that has no schema.
absl::Status EncodeScaledBytes(const Value& value, const SqlType& type, const Encoding& encoding,
                               std::string& out) {
  const std::optional<int64_t> scale = ParseInt64(value.Field("scale").text());
  std::string bytes;
  std::optional<std::string> number;
  if (value.children().size() == 2 && scale &&
      value.Field("value").kind() == Value::Kind::kString &&
      absl::Base64Unescape(value.Field("value").text(), &bytes) &&
      bytes.size() <= kMaxDecimalBytes) {
    number = FromUnscaledBytes(bytes, *scale);
  }
  return internal::EncodeNumeric(number ? Value::Number(*number) : value, type, encoding, out);
}

absl::Status EncodePoint(const Value& value, const SqlType& type, std::string& out) {
  const Value x = value.Field("x");
  const Value y = value.Field("y");
  if (x.kind() != Value::Kind::kNumber || y.kind() != Value::Kind::kNumber)
    return EncodeText(value, type, out);
  absl::StrAppend(&out, "(", x.text(), ",", y.text(), ")");
  return absl::OkStatus();
}

absl::Status EncodeSpelling(const Value& value, const SqlType& type, const Encoding& encoding,
                            std::string& out) {
  switch (type.oid) {
    case oid::kBool:
      return EncodeBool(value, encoding, out);
    case oid::kInt2:
    case oid::kInt4:
    case oid::kInt8:
      return internal::EncodeInteger(value, type, encoding, out);
    case oid::kFloat4:
    case oid::kFloat8:
      return internal::EncodeFloat(value, type, encoding, out);
    case oid::kNumeric:
    case oid::kMoney:
      return value.kind() == Value::Kind::kObject
                 ? EncodeScaledBytes(value, type, encoding, out)
                 : internal::EncodeNumeric(value, type, encoding, out);
    case oid::kUuid:
      return EncodeUuid(value, encoding, out);
    case oid::kJson:
    case oid::kJsonb:
      return EncodeJson(value, type, encoding, out);
    case oid::kBit:
    case oid::kVarbit:
      return EncodeText(value.kind() == Value::Kind::kBool
                            ? Value::String(value.text() == "true" ? "1" : "0")
                            : value,
                        type, out);
    case oid::kPoint:
      return EncodePoint(value, type, out);
    case oid::kBytea:
      return EncodeBytes(value, encoding, out);
    case oid::kDate:
      return internal::EncodeDate(value, encoding, out);
    case oid::kTimestamp:
    case oid::kTimestampTz:
      return internal::EncodeTimestamp(value, type, encoding, out);
    case oid::kTime:
    case oid::kTimeTz:
      return internal::EncodeTimeOfDay(value, type, encoding, out);
    case oid::kInterval:
      return internal::EncodeInterval(value, type, encoding, out);
    default:
      if (type.kind == SqlType::Kind::kHstore) return internal::EncodeHstore(value, type, out);
      if (!type.parts.empty()) return internal::EncodeLiteral(value, type, encoding, out);
      return EncodeText(value, type, out);
  }
}

}  // namespace

bool HasBinaryForm(const SqlType& type) {
  constexpr std::array kBinary = {
      oid::kBool,    oid::kInt2, oid::kInt4,    oid::kInt8,      oid::kFloat4,     oid::kFloat8,
      oid::kNumeric, oid::kText, oid::kVarchar, oid::kBpchar,    oid::kUuid,       oid::kJson,
      oid::kJsonb,   oid::kDate, oid::kBytea,   oid::kTimestamp, oid::kTimestampTz};
  return std::ranges::contains(kBinary, type.oid);
}

bool IsTimeType(const SqlType& type) {
  constexpr std::array kTimes = {oid::kDate, oid::kTimestamp, oid::kTimestampTz,
                                 oid::kTime, oid::kTimeTz,    oid::kInterval};
  return type.element != nullptr ? IsTimeType(*type.element)
                                 : std::ranges::contains(kTimes, type.oid);
}

absl::Status Encode(const Value& sent, const SqlType& type, const Encoding& encoding,
                    std::string& out) {
  if (type.element != nullptr) return internal::EncodeArray(sent, *type.element, encoding, out);
  // A plain string means nothing but its text, and most values are one, or a number for a number.
  const bool is_plain = sent.type() == DeclaredType::kNone || sent.type() == DeclaredType::kText;
  if (is_plain && (sent.kind() == Value::Kind::kString ||
                   (sent.kind() == Value::Kind::kNumber && type.category == 'N')))
    return EncodeSpelling(sent, type, encoding, out);
  std::string storage;
  ASSIGN_OR_RETURN(const Value value, internal::Interpret(sent, type, encoding, storage));
  return EncodeSpelling(value, type, encoding, out);
}

namespace internal {

absl::Status EncodeText(const Value& value, const SqlType& type, std::string& out) {
  if (value.kind() == Value::Kind::kBytes && !IsUtf8(value.text()))
    return BadData("binary data is not valid UTF-8");
  const size_t start = out.size();
  AppendText(value, out);
  std::string_view text = std::string_view(out).substr(start);
  if (text.contains('\0'))
    return BadData(Describe(value), " holds a NUL character, which Postgres cannot store as text");

  // The server would silently cut these types, and the trailing spaces of a varchar.
  if ((type.oid == oid::kName && text.size() > postgres::kMaxNameBytes) ||
      (type.oid == oid::kChar && text.size() > 1)) {
    return BadData(Describe(value), " is too long");
  }
  const int64_t limit = type.modifier - kModifierBias;
  if (type.oid == oid::kVarchar && limit > 0 && std::cmp_greater(text.size(), limit) &&
      std::cmp_greater(CountCharacters(text), limit)) {
    return BadData(Describe(value), " has ", CountCharacters(text), " characters, and only ", limit,
                   " fit");
  }
  return absl::OkStatus();
}

std::string_view Trimmed(const Value& value) {
  if (value.kind() == Value::Kind::kNumber) return value.text();
  return value.kind() == Value::Kind::kString ? absl::StripAsciiWhitespace(value.text()) : "";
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

}  // namespace internal
}  // namespace oncesink::postgres_sink
