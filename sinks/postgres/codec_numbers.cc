#include <array>
#include <bit>
#include <limits>

#include "base/bytes.h"
#include "record/decimal.h"
#include "sinks/postgres/codec.h"

namespace oncesink::postgres_sink::internal {
namespace {

namespace oid = postgres::oid;

// The limits of an unconstrained numeric.
constexpr int64_t kMaxWholeDigits = 131072;
constexpr int64_t kMaxScale = 16383;

enum NumericSign : uint16_t {
  kPositive = 0,
  kNegative = 0x4000,
  kNan = 0xC000,
  kInfinity = 0xD000,
  kMinusInfinity = 0xF000
};

template <typename Int>
absl::Status AppendInteger(const Value& value, const Encoding& encoding, std::string& out) {
  ASSIGN_OR_RETURN(const int64_t number, table::ToInteger(value, std::numeric_limits<Int>::min(),
                                                          std::numeric_limits<Int>::max()));
  if (encoding.binary) {
    AppendBigEndian(static_cast<Int>(number), out);
  } else {
    absl::StrAppend(&out, number);
  }
  return absl::OkStatus();
}

template <typename Bits, typename Float>
absl::Status AppendFloat(const absl::StatusOr<Float>& number, const Value& value,
                         const Encoding& encoding, std::string& out) {
  RETURN_IF_ERROR(number.status());
  if (encoding.binary) {
    AppendBigEndian(std::bit_cast<Bits>(*number), out);
  } else {
    out += table::FloatText(value);
  }
  return absl::OkStatus();
}

void AppendNumericHeader(int64_t groups, int64_t weight, NumericSign sign, int64_t scale,
                         std::string& out) {
  for (const int64_t word : {groups, weight, int64_t{sign}, scale})
    AppendBigEndian(static_cast<uint16_t>(word), out);
}

// The binary form counts in groups of four digits, lined up at the point.
void AppendBinaryNumeric(const Decimal& number, int64_t scale, std::string& out) {
  if (number.digits.empty()) return AppendNumericHeader(0, 0, kPositive, scale, out);
  const int64_t highest = number.whole_digits() - 1;
  const int64_t weight = highest >> 2;
  const int64_t last = number.exponent >> 2;
  AppendNumericHeader(weight - last + 1, weight, number.negative ? kNegative : kPositive, scale,
                      out);
  for (int64_t group = weight; group >= last; --group) {
    int sum = 0;
    for (int64_t power = group * 4 + 3; power >= group * 4; --power) {
      sum =
          sum * 10 +
          (power <= highest && power >= number.exponent ? number.digits[highest - power] - '0' : 0);
    }
    AppendBigEndian(static_cast<uint16_t>(sum), out);
  }
}

void AppendNonFinite(table::FittedDecimal::Kind kind, const Encoding& encoding, std::string& out) {
  constexpr std::array kSigns = {kPositive, kNan, kInfinity, kMinusInfinity};
  constexpr std::array kWords = {"", "NaN", "Infinity", "-Infinity"};
  if (encoding.binary) {
    AppendNumericHeader(0, 0, kSigns.at(std::to_underlying(kind)), 0, out);
  } else {
    out += kWords.at(std::to_underlying(kind));
  }
}

table::DecimalLimits LimitsOf(const SqlType& type) {
  if (type.oid == oid::kMoney) return {19 - type.money_scale, type.money_scale};
  if (type.modifier < 0) return {kMaxWholeDigits, kMaxScale};
  const int32_t packed = type.modifier - 4;
  const int32_t scale = ((packed & 0x7FF) ^ 0x400) - 0x400;  // Eleven bits, signed.
  return {(packed >> 16) - scale, scale};
}

// Money takes no exponent. Brackets mean a negative amount under every lc_monetary.
void AppendMoney(const Decimal& number, const SqlType& type, std::string& out) {
  std::string digits = absl::StrCat(std::string(type.money_scale + 1, '0'), number.digits,
                                    std::string(number.exponent + type.money_scale, '0'));
  if (type.money_scale > 0) digits.insert(digits.size() - type.money_scale, 1, type.money_point);
  absl::StrAppend(&out, number.negative ? "(" : "", digits, number.negative ? ")" : "");
}

}  // namespace

absl::Status EncodeInteger(const Value& value, const SqlType& type, const Encoding& encoding,
                           std::string& out) {
  if (type.oid == oid::kInt2) return AppendInteger<int16_t>(value, encoding, out);
  if (type.oid == oid::kInt4) return AppendInteger<int32_t>(value, encoding, out);
  return AppendInteger<int64_t>(value, encoding, out);
}

absl::Status EncodeFloat(const Value& value, const SqlType& type, const Encoding& encoding,
                         std::string& out) {
  if (type.oid == oid::kFloat4)
    return AppendFloat<uint32_t>(table::ToFloat(value, encoding.rules), value, encoding, out);
  return AppendFloat<uint64_t>(table::ToDouble(value, encoding.rules), value, encoding, out);
}

absl::Status EncodeNumeric(const Value& value, const SqlType& type, const Encoding& encoding,
                           std::string& out) {
  const absl::StatusOr<table::FittedDecimal> fitted =
      table::ToDecimal(value, LimitsOf(type), encoding.rules);
  RETURN_IF_ERROR(fitted.status());
  const auto& [kind, number, scale] = *fitted;
  if (kind != table::FittedDecimal::Kind::kFinite) {
    if (type.oid == oid::kMoney) return table::OutOfRange(value);
    AppendNonFinite(kind, encoding, out);
  } else if (encoding.binary) {
    AppendBinaryNumeric(number, scale, out);
  } else if (type.oid == oid::kMoney) {
    AppendMoney(number, type, out);
  } else {
    // Zeros go up to the written scale, and an exponent follows, so that 1e100000 stays short.
    const int64_t zeros = number.scale() < scale ? number.exponent + scale : 0;
    absl::StrAppend(&out, number.negative ? "-0" : "0", number.digits, std::string(zeros, '0'), "e",
                    number.exponent - zeros);
  }
  return absl::OkStatus();
}

}  // namespace oncesink::postgres_sink::internal
