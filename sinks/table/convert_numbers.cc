#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "sinks/table/convert.h"

namespace oncesink::table {
namespace {

absl::Status NotANumber(const Value& value) {
  const bool grouped = value.kind() == Value::Kind::kString && value.text().contains(',');
  return BadData(Describe(value), " is not a number",
                 grouped ? "; a comma could be a decimal point or divide thousands" : "");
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

template <typename Float>
absl::StatusOr<Float> ParseFloat(const Value& value, const ValueRules& rules) {
  const std::string_view text = FloatText(value);
  Float number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::invalid_argument || end != text.data() + text.size())
    return NotANumber(value);
  if (error != std::errc()) return OutOfRange(value);
  if (std::isfinite(number) && !rules.round && !KeepsDigits(number, text)) return TooPrecise(value);
  return number;
}

// Counts the digits after the point as they are written, with any trailing zeros.
int64_t WrittenScale(std::string_view text) {
  const size_t e = std::min(text.find_first_of("eE"), text.size());
  int64_t exponent = 0;
  if (e < text.size() && !absl::SimpleAtoi(text.substr(e + 1), &exponent)) return 0;
  const size_t point = text.find('.');
  return std::max<int64_t>((point < e ? static_cast<int64_t>(e - point - 1) : 0) - exponent, 0);
}

// In JSON that has no schema, Debezium writes a decimal of no fixed scale as such an object.
std::optional<std::string> FromScaledBytes(const Value& object) {
  const std::optional<int64_t> scale = ParseInt64(object.Field("scale").text());
  const Value unscaled = object.Field("value");
  std::string bytes;
  if (object.children().size() != 2 || !scale || unscaled.kind() != Value::Kind::kString ||
      !absl::Base64Unescape(unscaled.text(), &bytes) || bytes.size() > kMaxDecimalBytes)
    return std::nullopt;
  return FromUnscaledBytes(bytes, *scale);
}

absl::StatusOr<FittedDecimal> ToNonFinite(const Value& value) {
  using Kind = FittedDecimal::Kind;
  if (const int sign = InfinitySign(Trimmed(value)))
    return FittedDecimal{sign > 0 ? Kind::kInfinity : Kind::kMinusInfinity};
  if (absl::EqualsIgnoreCase(Trimmed(value), "nan")) return FittedDecimal{Kind::kNan};
  return NotANumber(value);
}

}  // namespace

absl::StatusOr<int64_t> ToInteger(const Value& value, int64_t lowest, int64_t highest) {
  const std::optional<int64_t> number = ParseInt64(Trimmed(value));
  if (number && *number >= lowest && *number <= highest) return *number;
  const std::optional<Decimal> decimal = Decimal::Parse(Trimmed(value));
  if (!decimal) return NotANumber(value);
  if (decimal->scale() > 0) return BadData(Describe(value), " is not a whole number");
  return OutOfRange(value);
}

std::string_view FloatText(const Value& value) {
  std::string_view text = Trimmed(value);
  if (const int sign = InfinitySign(text)) return sign > 0 ? "Infinity" : "-Infinity";
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return text;
}

absl::StatusOr<float> ToFloat(const Value& value, const ValueRules& rules) {
  return ParseFloat<float>(value, rules);
}

absl::StatusOr<double> ToDouble(const Value& value, const ValueRules& rules) {
  return ParseFloat<double>(value, rules);
}

absl::StatusOr<FittedDecimal> ToDecimal(const Value& value, DecimalLimits limits,
                                        const ValueRules& rules) {
  if (value.kind() == Value::Kind::kObject) {
    if (const std::optional<std::string> text = FromScaledBytes(value))
      return ToDecimal(Value::Number(*text), limits, rules);
  }
  const std::string_view text = Trimmed(value);
  std::optional<Decimal> number = Decimal::Parse(text);
  if (!number) return ToNonFinite(value);
  if (!number->digits.empty() && -number->exponent > limits.scale) {
    if (limits.scale <= 0)
      return BadData(Describe(value), " would have to be rounded to a whole number");
    if (!rules.round) return TooPrecise(value);
    number = number->Rounded(limits.scale);
  }
  if (!number->digits.empty() && number->whole_digits() > limits.whole_digits)
    return OutOfRange(value);
  return FittedDecimal{.number = *std::move(number),
                       .scale = std::clamp<int64_t>(limits.scale, 0, WrittenScale(text))};
}

}  // namespace oncesink::table
