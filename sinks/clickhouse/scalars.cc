#include "sinks/clickhouse/scalars.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "absl/numeric/int128.h"
#include "base/bytes.h"
#include "base/text.h"

namespace oncesink::clickhouse_sink {
namespace {

using table::ValueRules;

bool Fits(int64_t number, const DataType& type) {
  if (type.width >= 8) return type.is_signed || number >= 0;
  const int64_t half = int64_t{1} << (8 * type.width - 1);
  return type.is_signed ? number >= -half && number < half : number >= 0 && number < 2 * half;
}

absl::Status AppendIfFits(int64_t number, const DataType& type, const Value& value,
                          std::string& out) {
  if (!Fits(number, type)) return table::OutOfRange(value);
  AppendLittleEndian(number, type.width, out);
  return absl::OkStatus();
}

// Integers of up to 256 bits, and decimals as such an integer of their last place.
absl::Status AppendScaled(const DataType& type, const Value& value, const ValueRules& rules,
                          std::string& out) {
  constexpr int32_t kDigitsOfWidest = 78;
  const int32_t whole_digits = type.digits > 0 ? type.digits - type.places : kDigitsOfWidest;
  ASSIGN_OR_RETURN(const table::FittedDecimal fitted,
                   table::ToDecimal(value, {whole_digits, type.places}, rules));
  if (fitted.kind != table::FittedDecimal::Kind::kFinite) return table::OutOfRange(value);
  const Decimal number = fitted.number.Shifted(type.places);
  if (const std::optional<int64_t> small = number.ToInt64())
    return AppendIfFits(*small, type, value, out);

  // The fifth word shows an overflow.
  std::array<uint64_t, 5> words{};
  const auto multiply_and_add = [&](uint64_t factor, absl::uint128 carry) {
    for (uint64_t& word : words) {
      carry += absl::uint128(word) * factor;
      word = absl::Uint128Low64(carry);
      carry >>= 64;
    }
  };
  for (const char digit : number.digits) multiply_and_add(10, digit - '0');
  for (int64_t i = 0; i < number.exponent; ++i) multiply_and_add(10, 0);
  if (number.negative) {
    for (uint64_t& word : words) word = ~word;
    multiply_and_add(1, 1);
  }
  std::string bytes;
  for (const uint64_t word : words) AppendLittleEndian(static_cast<int64_t>(word), 8, bytes);
  const bool has_top_bit = (static_cast<uint8_t>(bytes[type.width - 1]) & 0x80) != 0;
  if (bytes.find_first_not_of(number.negative ? '\xFF' : '\0', type.width) != std::string::npos ||
      number.negative != (type.is_signed && has_top_bit))
    return table::OutOfRange(value);
  out.append(bytes, 0, type.width);
  return absl::OkStatus();
}

absl::Status AppendInteger(const DataType& type, const Value& value, const ValueRules& rules,
                           std::string& out) {
  // Before it had Bool, ClickHouse kept truth in a byte, and many tables still do.
  if (value.kind() == Value::Kind::kBool && type.width == 1)
    return AppendIfFits(value.text() == "true" ? 1 : 0, type, value, out);
  if (const std::optional<int64_t> number = ParseInt64(table::Trimmed(value)))
    return AppendIfFits(*number, type, value, out);
  return AppendScaled(type, value, rules, out);
}

absl::Status AppendFloat(const DataType& type, const Value& value, const ValueRules& rules,
                         std::string& out) {
  if (type.width == 4) {
    ASSIGN_OR_RETURN(const float number, table::ToFloat(value, rules));
    AppendLittleEndian(std::bit_cast<int32_t>(number), 4, out);
  } else {
    ASSIGN_OR_RETURN(const double number, table::ToDouble(value, rules));
    AppendLittleEndian(std::bit_cast<int64_t>(number), 8, out);
  }
  return absl::OkStatus();
}

absl::Status AppendString(const DataType& type, const Value& value, std::string& out) {
  std::string json;
  std::string_view text = value.is_container() ? value.json_text() : value.text();
  if (value.is_container() && text.empty()) {
    AppendJson(value, json);
    text = json;
  }
  if (type.width == 0) {
    AppendSized(text, out);
  } else if (text.size() <= type.width) {
    out.append(text).append(type.width - text.size(), '\0');
  } else {
    return BadData(Describe(value), " is longer than ", type.width, " bytes");
  }
  return absl::OkStatus();
}

absl::Status AppendDate(const DataType& type, const Value& value, const ValueRules& rules,
                        std::string& out) {
  ASSIGN_OR_RETURN(const absl::CivilDay day, table::ToDate(value, {1900, 2299}, rules));
  return AppendIfFits(day - absl::CivilDay(1970, 1, 1), type, value, out);
}

absl::Status AppendDateTime(const DataType& type, const Value& value, const ValueRules& rules,
                            std::string& out) {
  ValueRules own = rules;
  if (!own.zone) own.zone = type.zone;
  // A schema's timestamp with no zone counts from 1970, in whichever zone the column shows it.
  if (value.type() == DeclaredType::kTimestamp) own.zone = rules.zone;
  ASSIGN_OR_RETURN(absl::Duration time,
                   table::ToTimestamp(value, {1900, 2299, type.places, /*has_zone=*/true}, own));
  const int64_t ticks = absl::IDivDuration(time, table::LastPlace(type.places), &time);
  // What is left over is what 64 bits cannot count.
  if (time != absl::ZeroDuration()) return table::OutOfRange(value);
  return AppendIfFits(ticks, type, value, out);
}

absl::Status AppendUuid(const Value& value, const ValueRules& rules, std::string& out) {
  ASSIGN_OR_RETURN(const table::Uuid uuid, table::ToUuid(value, rules));
  AppendLittleEndian(LoadBigEndian<int64_t>(uuid.data()), 8, out);
  AppendLittleEndian(LoadBigEndian<int64_t>(uuid.data() + 8), 8, out);
  return absl::OkStatus();
}

absl::Status AppendEnum(const DataType& type, const Value& value, std::string& out) {
  const auto label = type.labels.find(value.text());
  std::optional<int64_t> number;
  if (value.kind() == Value::Kind::kNumber) number = ParseInt64(value.text());
  if (number && !std::ranges::contains(type.labels, *number, [](auto& own) { return own.second; }))
    number.reset();
  if (value.is_container() || (label == type.labels.end() && !number))
    return BadData(Describe(value), " is none of its values");
  if (label != type.labels.end() && number && *number != label->second)
    return BadData(Describe(value),
                   " is ambiguous: it is one value's name and another's number; send the name as a "
                   "string");
  return AppendIfFits(number ? *number : label->second, type, value, out);
}

absl::Status AppendAddress(const DataType& type, const Value& value, std::string& out) {
  std::string text(table::Trimmed(value));
  const bool is_short = type.width == 4;
  if (!is_short && !text.contains(':')) text.insert(0, "::ffff:");
  std::array<char, 16> bytes{};
  if (text.contains('\0') ||
      inet_pton(is_short ? AF_INET : AF_INET6, text.c_str(), bytes.data()) != 1)
    return BadData(Describe(value), " is not such an address");
  if (is_short) std::reverse(bytes.begin(), bytes.begin() + 4);
  out.append(bytes.data(), type.width);
  return absl::OkStatus();
}

// Inside a JSON column, the server keeps a number as an integer of 64 bits, or else as a double.
absl::Status CheckNumbersOfJson(const Value& value, const ValueRules& rules) {
  for (const Value& part : value.children()) RETURN_IF_ERROR(CheckNumbersOfJson(part, rules));
  if (value.kind() != Value::Kind::kNumber) return absl::OkStatus();
  std::string unused;
  if (ParseInt64(value.text()) || AppendScaled({.width = 8}, value, rules, unused).ok())
    return absl::OkStatus();
  return table::ToDouble(value, rules).status();
}

absl::Status AppendDocument(const Value& value, const ValueRules& rules, std::string& out) {
  if (table::IsJsonDocument(value, rules)) {
    AppendSized(value.text(), out);
    return absl::OkStatus();
  }
  if (value.kind() != Value::Kind::kObject)
    return BadData(Describe(value), " is not an object",
                   LooksLikeDocument(value) ? "; to parse it, set sink.on_json_text" : "");
  RETURN_IF_ERROR(CheckNumbersOfJson(value, rules));
  std::string json;
  AppendJson(value, json);
  AppendSized(json, out);
  return absl::OkStatus();
}

}  // namespace

void AppendLittleEndian(int64_t number, size_t width, std::string& out) {
  std::array<char, 8> bytes{};
  StoreBigEndian(std::byteswap(number), bytes.data());
  out.append(bytes.data(), std::min(width, bytes.size()));
  if (width > bytes.size()) out.append(width - bytes.size(), number < 0 ? '\xFF' : '\0');
}

absl::Status AppendScalar(const DataType& type, const Value& sent, const ValueRules& rules,
                          std::string& out) {
  using enum DataType::Kind;
  std::string storage;
  ASSIGN_OR_RETURN(const Value value, table::Interpret(sent, type.column_kind(), rules, storage));
  switch (type.kind) {
    case kBool: {
      ASSIGN_OR_RETURN(const bool truth, table::ToBoolean(value));
      out += truth ? '\1' : '\0';
      return absl::OkStatus();
    }
    case kInteger:
      return AppendInteger(type, value, rules, out);
    case kFloat:
      return AppendFloat(type, value, rules, out);
    case kDecimal:
      return AppendScaled(type, value, rules, out);
    case kString:
    case kFixedString:
      return AppendString(type, value, out);
    case kUuid:
      return AppendUuid(value, rules, out);
    case kDate:
      return AppendDate(type, value, rules, out);
    case kDateTime:
      return AppendDateTime(type, value, rules, out);
    case kEnum:
      return AppendEnum(type, value, out);
    case kAddress:
      return AppendAddress(type, value, out);
    case kJson:
      return AppendDocument(value, rules, out);
    default:
      return BadData("oncesink cannot write this type; give the column another, or drop the field");
  }
}

}  // namespace oncesink::clickhouse_sink
