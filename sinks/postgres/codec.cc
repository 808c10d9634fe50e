#include "sinks/postgres/codec.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "base/text.h"

namespace oncesink::postgres_sink {
namespace {

namespace oid = postgres::oid;
using internal::EncodeText;

// Postgres adds the size of a length word to the modifiers of character types.
constexpr int32_t kModifierBias = 4;

absl::Status EncodeBool(const Value& value, const Encoding& encoding, std::string& out) {
  ASSIGN_OR_RETURN(const bool truth, table::ToBoolean(value));
  if (encoding.binary) {
    out += static_cast<char>(truth);
  } else {
    out += truth ? 't' : 'f';
  }
  return absl::OkStatus();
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
  ASSIGN_OR_RETURN(const table::Uuid uuid, table::ToUuid(value, encoding.rules));
  AppendBytes({uuid.data(), uuid.size()}, "", encoding, out);
  return absl::OkStatus();
}

absl::Status EncodeBytes(const Value& value, const Encoding& encoding, std::string& out) {
  std::string storage;
  ASSIGN_OR_RETURN(const std::string_view bytes, table::ToBytes(value, encoding.rules, storage));
  AppendBytes(bytes, "\\x", encoding, out);
  return absl::OkStatus();
}

absl::Status EncodeJson(const Value& value, const SqlType& type, const Encoding& encoding,
                        std::string& out) {
  if (type.oid == oid::kJsonb && encoding.binary) out += '\1';  // This is the format's version.
  if (table::IsJsonDocument(value, encoding.rules)) return EncodeText(value, type, out);
  AppendJson(value, out);
  return absl::OkStatus();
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
      return internal::EncodeNumeric(value, type, encoding, out);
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

table::ColumnKind KindOf(const SqlType& type) {
  using enum table::ColumnKind;
  if (type.element != nullptr) return kArray;
  if (type.kind == SqlType::Kind::kHstore) return kMap;
  switch (type.oid) {
    case oid::kInt2:
    case oid::kInt4:
    case oid::kInt8:
      return kInteger;
    case oid::kFloat4:
    case oid::kFloat8:
      return kFloat;
    case oid::kNumeric:
      return kDecimal;
    case oid::kChar:
      return kText;
    case oid::kJson:
    case oid::kJsonb:
      return kJson;
    case oid::kUuid:
      return kUuid;
    case oid::kBytea:
      return kBytes;
    case oid::kDate:
      return kDate;
    case oid::kTime:
    case oid::kTimeTz:
      return kTimeOfDay;
    default:
      break;
  }
  // The letters are those of pg_type.typcategory.
  constexpr std::array<std::pair<char, table::ColumnKind>, 8> kByCategory = {{{'S', kText},
                                                                              {'E', kText},
                                                                              {'B', kBoolean},
                                                                              {'N', kOtherNumber},
                                                                              {'V', kBits},
                                                                              {'D', kTimestamp},
                                                                              {'T', kInterval},
                                                                              {'I', kAddress}}};
  for (const auto& [category, kind] : kByCategory) {
    if (category == type.category) return kind;
  }
  return kOther;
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
  ASSIGN_OR_RETURN(const Value value,
                   table::Interpret(sent, KindOf(type), encoding.rules, storage));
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

}  // namespace internal
}  // namespace oncesink::postgres_sink
