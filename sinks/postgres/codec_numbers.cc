#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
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

absl::Status NotANumber(const Value& value) {
  const bool grouped = value.kind() == Value::Kind::kString && value.text().contains(',');
  return BadData(Describe(value), " is not a number",
                 grouped ? "; a comma could be a decimal point or divide thousands" : "");
}

absl::Status OutOfRange(const Value& value) { return BadData(Describe(value), " is out of range"); }

template <typename Int>
absl::Status AppendInteger(const Value& value, int64_t number, const Encoding& encoding,
                           std::string& out) {
  if (!std::in_range<Int>(number)) return OutOfRange(value);
  encoding.binary ? AppendBigEndian(static_cast<Int>(number), out) : absl::StrAppend(&out, number);
  return absl::OkStatus();
}

// Whether printing `number` with as many digits as `written` has gives those digits back. A whole
// number must come back whole: its trailing zeros are digits too.
template <typename Float>
bool KeepsDigits(Float number, std::string_view written) {
  if (written.size() <= std::numeric_limits<Float>::digits10 && std::isnormal(number)) return true;
  const std::optional<Decimal> exact = Decimal::Parse(written);
  if (!exact || exact->digits.empty()) return exact.has_value();
  const size_t digits = written.find_first_of(".eE") == std::string_view::npos
                            ? exact->whole_digits()
                            : exact->digits.size();
  const auto prints_as_written = [&](auto... format) {
    std::array<char, 400> text{};
    const auto [end, error] =
        std::to_chars(text.data(), text.data() + text.size(), number, format...);
    return error == std::errc() && Decimal::Parse({text.data(), end}) == exact;
  };
  return prints_as_written(std::chars_format::scientific) ||
         prints_as_written(std::chars_format::scientific, static_cast<int>(digits) - 1);
}

template <typename Float, typename Bits>
absl::Status AppendFloat(const Value& value, const Encoding& encoding, std::string& out) {
  std::string_view text = Trimmed(value);
  if (const int sign = InfinitySign(text)) text = sign > 0 ? "Infinity" : "-Infinity";
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Float number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::invalid_argument || end != text.data() + text.size())
    return NotANumber(value);
  if (error != std::errc()) return OutOfRange(value);
  if (std::isfinite(number) && !encoding.round && !KeepsDigits(number, text))
    return TooPrecise(value);
  encoding.binary ? AppendBigEndian(std::bit_cast<Bits>(number), out) : void(out += text);
  return absl::OkStatus();
}

// The digits after the point as written, trailing zeros included, which numeric remembers.
int64_t WrittenScale(std::string_view text) {
  const size_t e = std::min(text.find_first_of("eE"), text.size());
  int64_t exponent = 0;
  if (e < text.size() && !absl::SimpleAtoi(text.substr(e + 1), &exponent)) return 0;
  const size_t point = text.find('.');
  return std::max<int64_t>((point < e ? static_cast<int64_t>(e - point - 1) : 0) - exponent, 0);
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

struct Precision {
  int64_t whole_digits = kMaxWholeDigits;
  int64_t scale = kMaxScale;
};

Precision PrecisionOf(const SqlType& type) {
  if (type.oid == oid::kMoney) return {19 - type.money_scale, type.money_scale};
  if (type.modifier < 0) return {};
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
  const std::optional<int64_t> number = ParseInt64(Trimmed(value));
  if (!number) {
    const std::optional<Decimal> decimal = Decimal::Parse(Trimmed(value));
    if (!decimal) return NotANumber(value);
    return decimal->scale() > 0 ? BadData(Describe(value), " is not a whole number")
                                : OutOfRange(value);
  }
  if (type.oid == oid::kInt2) return AppendInteger<int16_t>(value, *number, encoding, out);
  if (type.oid == oid::kInt4) return AppendInteger<int32_t>(value, *number, encoding, out);
  return AppendInteger<int64_t>(value, *number, encoding, out);
}

absl::Status EncodeFloat(const Value& value, const SqlType& type, const Encoding& encoding,
                         std::string& out) {
  return type.oid == oid::kFloat4 ? AppendFloat<float, uint32_t>(value, encoding, out)
                                  : AppendFloat<double, uint64_t>(value, encoding, out);
}

absl::Status EncodeNumeric(const Value& value, const SqlType& type, const Encoding& encoding,
                           std::string& out) {
  const std::string_view text = Trimmed(value);
  std::optional<Decimal> number = Decimal::Parse(text);
  if (!number) {
    const int infinity = InfinitySign(text);
    if (infinity == 0 && !absl::EqualsIgnoreCase(text, "nan")) return NotANumber(value);
    if (type.oid == oid::kMoney) return OutOfRange(value);
    const NumericSign sign = infinity > 0 ? kInfinity : infinity < 0 ? kMinusInfinity : kNan;
    if (encoding.binary) {
      AppendNumericHeader(0, 0, sign, 0, out);
    } else {
      out += infinity > 0 ? "Infinity" : infinity < 0 ? "-Infinity" : "NaN";
    }
    return absl::OkStatus();
  }

  const Precision precision = PrecisionOf(type);
  if (!number->digits.empty() && -number->exponent > precision.scale) {
    if (precision.scale <= 0)
      return BadData(Describe(value), " would have to be rounded to a whole number");
    if (!encoding.round) return TooPrecise(value);
    number = number->Rounded(precision.scale);
  }
  if (!number->digits.empty() && number->whole_digits() > precision.whole_digits)
    return OutOfRange(value);

  const int64_t scale = std::clamp<int64_t>(precision.scale, 0, WrittenScale(text));
  if (encoding.binary) {
    AppendBinaryNumeric(*number, scale, out);
  } else if (type.oid == oid::kMoney) {
    AppendMoney(*number, type, out);
  } else {
    // Zeros up to the written scale, then an exponent, so that 1e100000 stays short.
    const int64_t zeros = number->scale() < scale ? number->exponent + scale : 0;
    absl::StrAppend(&out, number->negative ? "-0" : "0", number->digits, std::string(zeros, '0'),
                    "e", number->exponent - zeros);
  }
  return absl::OkStatus();
}

}  // namespace oncesink::postgres_sink::internal
