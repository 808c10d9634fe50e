#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace oncesink {

bool IsJsonNumber(std::string_view text);

// An exact number: `digits` times ten to the `exponent`. Equal numbers have equal members.
struct Decimal {
  bool negative = false;
  std::string digits;  // With no zero at either end; empty for zero.
  int64_t exponent = 0;

  // Takes JSON's numbers, and also "+7", "007", ".5" and "5.".
  static std::optional<Decimal> Parse(std::string_view text);

  // These count the digits after and before the point.
  int64_t scale() const { return exponent < 0 ? -exponent : 0; }
  int64_t whole_digits() const { return static_cast<int64_t>(digits.size()) + exponent; }

  // Returns nothing if it has a fraction or does not fit.
  std::optional<int64_t> ToInt64() const;

  // Multiplies by ten to the `power`.
  Decimal Shifted(int64_t power) const;
  // Rounds to `places` after the point, with halves away from zero.
  Decimal Rounded(int64_t places) const;

  friend bool operator==(const Decimal&, const Decimal&) = default;
  friend std::strong_ordering operator<=>(const Decimal& a, const Decimal& b);
};

// Converting one takes time by the square of its length.
inline constexpr size_t kMaxDecimalBytes = 8192;

// Returns the JSON number for a big-endian two's-complement integer with `scale` digits after the
// point. Returns nothing if there are no bytes, or the scale is beyond what any database keeps.
std::optional<std::string> FromUnscaledBytes(std::string_view bytes, int64_t scale);

// Reads a whole number in any spelling that Decimal takes, such as 7, 7.0 or 7e0.
std::optional<int64_t> ParseInt64(std::string_view text);

}  // namespace oncesink
