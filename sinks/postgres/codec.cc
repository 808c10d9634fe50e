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

absl::Status EncodeUuid(const Value& value, const Encoding& encoding, std::string& out) {
  std::string_view text = absl::StripPrefix(Trimmed(value), "urn:uuid:");
  if (text.starts_with('{') && text.ends_with('}')) text = text.substr(1, text.size() - 2);
  std::array<char, 16> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i > 0 && i % 2 == 0 && text.starts_with('-')) text.remove_prefix(1);
    const int high = text.size() < 2 ? -1 : kHexValues[static_cast<uint8_t>(text[0])];
    const int low = high < 0 ? -1 : kHexValues[static_cast<uint8_t>(text[1])];
    if (low < 0 || (i + 1 == bytes.size() && text.size() > 2))
      return BadData(Describe(value), " is not a UUID");
    bytes[i] = static_cast<char>(high << 4 | low);
    text.remove_prefix(2);
  }
  const std::string_view uuid(bytes.data(), bytes.size());
  encoding.binary ? out += uuid : out += absl::BytesToHexString(uuid);
  return absl::OkStatus();
}

absl::Status EncodeBytes(const Value& value, const Encoding& encoding, std::string& out) {
  std::string decoded;
  std::string_view bytes = value.text();
  if (value.kind() != Value::Kind::kBytes) {
    // Padding is required, or most short words would pass for base64.
    const bool ok = value.kind() == Value::Kind::kString &&
                    (bytes.starts_with("\\x")
                         ? absl::HexStringToBytes(bytes.substr(2), &decoded)
                         : bytes.size() % 4 == 0 && !bytes.contains(' ') && !bytes.contains('.') &&
                               (absl::Base64Unescape(bytes, &decoded) ||
                                absl::WebSafeBase64Unescape(bytes, &decoded)));
    if (!ok)
      return BadData(Describe(value), " is neither padded base64 nor \\x followed by hex digits");
    bytes = decoded;
  }
  encoding.binary ? out += bytes : out += "\\x" + absl::BytesToHexString(bytes);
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

absl::Status EncodeArray(const Value& array, const SqlType& element, const Encoding& encoding,
                         std::string& out) {
  if (array.kind() != Value::Kind::kArray) return BadData(Describe(array), " is not an array");
  const bool holds_arrays =
      element.oid == oid::kJson || element.oid == oid::kJsonb || element.element != nullptr;
  std::string text;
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
      text.clear();
      RETURN_IF_ERROR(Encode(item, element, encoding, text));
      out += '"';
      for (const char c : text) {
        if (c == '"' || c == '\\') out += '\\';
        out += c;
      }
      out += '"';
    }
  }
  out += '}';
  return absl::OkStatus();
}

// The server would read the bounds by its own date style and zone.
absl::Status EncodeTimeRange(const Value& value, Oid bound_type, const Encoding& encoding,
                             std::string& out) {
  const std::string_view text = Trimmed(value);
  if (absl::EqualsIgnoreCase(text, "empty")) return EncodeText(value, {}, out);
  const size_t comma = text.find(',');
  if (comma == std::string_view::npos || !std::string_view("[(").contains(text.front()) ||
      !std::string_view("])").contains(text.back())) {
    return BadData(Describe(value), " is not a range such as [2024-10-04,2024-10-05)");
  }
  out += text.front();
  for (const std::string_view bound :
       {text.substr(1, comma - 1), text.substr(comma + 1, text.size() - comma - 2)}) {
    const std::string_view bare =
        absl::StripSuffix(absl::StripPrefix(absl::StripAsciiWhitespace(bound), "\""), "\"");
    if (!bare.empty())
      RETURN_IF_ERROR(Encode(Value::String(bare), {.oid = bound_type}, encoding, out));
    out += ',';
  }
  out.back() = text.back();
  return absl::OkStatus();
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

absl::Status Encode(const Value& value, const SqlType& type, const Encoding& encoding,
                    std::string& out) {
  if (type.element != nullptr) return EncodeArray(value, *type.element, encoding, out);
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
    case oid::kJsonb:
      if (encoding.binary) out += '\1';  // The format's version.
      [[fallthrough]];
    case oid::kJson:
      if (encoding.json_comes_as_text && value.kind() == Value::Kind::kString &&
          value.type() == DeclaredType::kNone)
        return EncodeText(value, type, out);
      AppendJson(value, out);
      return absl::OkStatus();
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
    case oid::kDateRange:
      return EncodeTimeRange(value, oid::kDate, encoding, out);
    case oid::kTimestampRange:
      return EncodeTimeRange(value, oid::kTimestamp, encoding, out);
    case oid::kTimestampTzRange:
      return EncodeTimeRange(value, oid::kTimestampTz, encoding, out);
    default:
      return EncodeText(value, type, out);
  }
}

namespace internal {

std::string_view Trimmed(const Value& value) {
  if (value.kind() == Value::Kind::kNumber) return value.text();
  return value.kind() == Value::Kind::kString ? absl::StripAsciiWhitespace(value.text()) : "";
}

int InfinitySign(std::string_view text) {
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
