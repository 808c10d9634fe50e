#include "record/decimal.h"

#include <charconv>
#include <tuple>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"

namespace oncesink {
namespace {

// Far past anything that can be stored, and far from overflow.
constexpr int64_t kMaxExponent = 1'000'000'000;

bool Eat(std::string_view& text, char a, char b) {
  if (text.empty() || (text[0] != a && text[0] != b)) return false;
  text.remove_prefix(1);
  return true;
}

std::string_view TakeDigits(std::string_view& text) {
  size_t size = 0;
  while (size < text.size() && text[size] >= '0' && text[size] <= '9') ++size;
  const std::string_view digits = text.substr(0, size);
  text.remove_prefix(size);
  return digits;
}

std::optional<int64_t> PlainInt64(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

Decimal Normalized(Decimal number) {
  const size_t last = number.digits.find_last_not_of('0');
  if (last == std::string::npos) return {};
  number.exponent += static_cast<int64_t>(number.digits.size() - last - 1);
  number.digits.resize(last + 1);
  number.digits.erase(0, number.digits.find_first_not_of('0'));
  return number;
}

}  // namespace

bool IsJsonNumber(std::string_view text) {
  Eat(text, '-', '-');
  const std::string_view whole = TakeDigits(text);
  if (whole.empty() || (whole.size() > 1 && whole[0] == '0')) return false;
  if (Eat(text, '.', '.') && TakeDigits(text).empty()) return false;
  if (Eat(text, 'e', 'E')) {
    Eat(text, '+', '-');
    if (TakeDigits(text).empty()) return false;
  }
  return text.empty();
}

std::optional<Decimal> Decimal::Parse(std::string_view text) {
  Decimal number = {.negative = text.starts_with('-')};
  Eat(text, '+', '-');
  number.digits = TakeDigits(text);
  if (Eat(text, '.', '.')) {
    const std::string_view fraction = TakeDigits(text);
    number.digits += fraction;
    number.exponent = -static_cast<int64_t>(fraction.size());
  }
  if (number.digits.empty()) return std::nullopt;
  if (Eat(text, 'e', 'E')) {
    const bool down = text.starts_with('-');
    Eat(text, '+', '-');
    const std::optional<int64_t> power = PlainInt64(TakeDigits(text));
    if (!power || *power > kMaxExponent) return std::nullopt;
    number.exponent += down ? -*power : *power;
  }
  if (!text.empty()) return std::nullopt;
  return Normalized(std::move(number));
}

std::optional<int64_t> Decimal::ToInt64() const {
  if (exponent < 0 || whole_digits() > 19) return std::nullopt;
  return PlainInt64((negative ? "-0" : "0") + digits + std::string(exponent, '0'));
}

Decimal Decimal::Shifted(int64_t power) const {
  return Normalized({negative, digits, exponent + power});
}

Decimal Decimal::Rounded(int64_t places) const {
  const int64_t kept = whole_digits() + places;
  if (kept >= static_cast<int64_t>(digits.size())) return *this;
  if (kept < 0) return {};
  Decimal rounded = {negative, "0" + digits.substr(0, kept), -places};
  if (digits[kept] >= '5') {
    auto digit = rounded.digits.rbegin();
    for (; *digit == '9'; ++digit) *digit = '0';
    ++*digit;
  }
  return Normalized(std::move(rounded));
}

std::strong_ordering operator<=>(const Decimal& a, const Decimal& b) {
  if (a.negative != b.negative) return b.negative <=> a.negative;
  const auto size = [](const Decimal& number) {
    return std::tuple(!number.digits.empty(), number.whole_digits(),
                      std::string_view(number.digits));
  };
  return a.negative ? size(b) <=> size(a) : size(a) <=> size(b);
}

std::optional<std::string> FromUnscaledBytes(std::string_view bytes, int64_t scale) {
  constexpr int64_t kLargestScale = 200'000;
  constexpr uint32_t kLimb = 1'000'000'000;
  if (bytes.empty() || scale > kLargestScale || scale < -kLargestScale) return std::nullopt;
  const bool negative = (bytes[0] & 0x80) != 0;
  absl::InlinedVector<uint32_t, 8> limbs = {0};  // Nine digits each, lowest first.
  const auto multiply_and_add = [&](uint64_t factor, uint64_t carry) {
    for (uint32_t& limb : limbs) {
      carry += limb * factor;
      limb = carry % kLimb;
      carry /= kLimb;
    }
    if (carry > 0) limbs.push_back(carry);
  };
  for (const char byte : bytes)
    multiply_and_add(256, static_cast<uint8_t>(negative ? ~byte : byte));
  if (negative) multiply_and_add(1, 1);

  std::string text = absl::StrCat(limbs.back());
  for (size_t i = limbs.size() - 1; i-- > 0;)
    absl::StrAppend(&text, absl::Dec(limbs[i], absl::kZeroPad9));
  if (scale < 0) absl::StrAppend(&text, "e", -scale);
  if (scale > 0) {
    text.insert(0, std::max<int64_t>(scale + 1 - std::ssize(text), 0), '0');
    text.insert(text.size() - scale, 1, '.');
  }
  return negative ? "-" + text : text;
}

std::optional<int64_t> ParseInt64(std::string_view text) {
  if (const std::optional<int64_t> plain = PlainInt64(text)) return plain;
  return Decimal::Parse(text).and_then(&Decimal::ToInt64);
}

}  // namespace oncesink
