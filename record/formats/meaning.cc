#include "record/formats/meaning.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/civil_time.h"
#include "base/civil.h"
#include "base/text.h"
#include "record/decimal.h"

namespace oncesink {
namespace {

using enum DeclaredType;

constexpr int64_t kSecondsPerDay = 86'400;
constexpr absl::CivilDay kEpoch(1970, 1, 1);
constexpr int32_t kMostPaddedBits = 1 << 16;

struct Known {
  std::string_view name;
  DeclaredType type;
  TimeUnit unit = TimeUnit::kNone;
};

constexpr Known kConnectNames[] = {{"Decimal", kDecimal},
                                   {"Date", kDate, TimeUnit::kDays},
                                   {"Time", kTime, TimeUnit::kMillis},
                                   {"Timestamp", kInstant, TimeUnit::kMillis}};

constexpr Known kDebeziumNames[] = {{"time.Date", kDate, TimeUnit::kDays},
                                    {"time.IsoDate", kDate},
                                    {"time.Time", kTime, TimeUnit::kMillis},
                                    {"time.MicroTime", kTime, TimeUnit::kMicros},
                                    {"time.NanoTime", kTime, TimeUnit::kNanos},
                                    {"time.IsoTime", kTime},
                                    {"time.ZonedTime", kZonedTime},
                                    {"time.Timestamp", kTimestamp, TimeUnit::kMillis},
                                    {"time.MicroTimestamp", kTimestamp, TimeUnit::kMicros},
                                    {"time.NanoTimestamp", kTimestamp, TimeUnit::kNanos},
                                    {"time.IsoTimestamp", kTimestamp},
                                    {"time.ZonedTimestamp", kInstant},
                                    {"time.MicroDuration", kInterval, TimeUnit::kMicros},
                                    {"time.NanoDuration", kInterval, TimeUnit::kNanos},
                                    {"time.Interval", kInterval},
                                    {"data.VariableScaleDecimal", kDecimal},
                                    {"data.Json", kJson},
                                    {"data.Uuid", kUuid},
                                    {"data.Bits", kBits}};

// A short text that needs no heap.
class Line {
 public:
  Line& Put(char c) {
    chars_.at(size_++) = c;
    return *this;
  }
  // With zeros in front, up to `width`.
  Line& Put(int64_t number, int width) {
    if (number < 0) Put('-');
    std::array<char, 20> digits{};
    int count = 0;
    for (; number != 0 || count < width; number /= 10)
      digits.at(count++) = static_cast<char>('0' + std::abs(number % 10));
    while (count > 0) Put(digits[--count]);
    return *this;
  }
  Line& PutDate(absl::CivilDay day) {
    return Put(day.year(), 4).Put('-').Put(day.month(), 2).Put('-').Put(day.day(), 2);
  }
  Line& PutTime(int64_t seconds, int64_t nanos) {
    return Put(seconds / 3600, 2)
        .Put(':')
        .Put(seconds / 60 % 60, 2)
        .Put(':')
        .Put(seconds % 60, 2)
        .PutFraction(nanos);
  }
  Line& PutFraction(int64_t nanos) {
    if (nanos == 0) return *this;
    int width = 9;
    for (; nanos % 1000 == 0; nanos /= 1000) width -= 3;
    return Put('.').Put(nanos, width);
  }
  std::string_view view() const { return {chars_.data(), size_}; }

 private:
  std::array<char, 96> chars_{};
  size_t size_ = 0;
};

int64_t FloorDivide(int64_t number, int64_t by) { return number / by - (number % by < 0 ? 1 : 0); }
int64_t FloorRemainder(int64_t number, int64_t by) {
  return number % by + (number % by < 0 ? by : 0);
}

// Debezium writes Postgres's infinities as moments far beyond any other. Its count of their days
// overflows: in a snapshot, to a number that the zone of its machine may shift by one.
int InfinitySign(int64_t count, TimeUnit unit) {
  if (unit == TimeUnit::kDays) {
    const auto is_near = [&](int64_t days) { return count >= days - 1 && count <= days + 1; };
    if (count == -2'147'472'692 || is_near(-622'191'234) || count >= INT32_MAX) return 1;
    return count == -2'147'472'691 || is_near(-625'821'272) || count <= INT32_MIN ? -1 : 0;
  }
  const int64_t far = 9'223'372'036'825'200'000 / (unit == TimeUnit::kMillis ? 1000 : 1);
  return count >= far ? 1 : count <= -far ? -1 : 0;
}

template <typename Real>
Value RealValue(Real number, DeclaredType type, Arena& arena) {
  if (!std::isfinite(number))
    return Value::String(std::isnan(number) ? "NaN"
                         : number > 0       ? "Infinity"
                                            : "-Infinity")
        .As(type);
  std::array<char, 32> text{};
  return Value::Number(
             arena.Copy(
                 {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr}))
      .As(type);
}

// The lowest bit comes first in the bytes, and last in the text.
std::string BitString(std::string_view bytes, int32_t length) {
  std::string bits;
  for (size_t i = bytes.size() * 8; i-- > 0;)
    bits += (bytes[i / 8] >> (i % 8) & 1) != 0 ? '1' : '0';
  bits.erase(0, bits.find('1'));
  if (length <= kMostPaddedBits && std::cmp_less(bits.size(), length))
    bits.insert(0, length - bits.size(), '0');
  return bits;
}

}  // namespace

Meaning Meaning::OfConnectName(std::string_view name, const Value& parameters, DeclaredType plain) {
  // Debezium names the column's type there, with column.propagate.source.type.
  if (plain == kInt64 &&
      absl::StartsWithIgnoreCase(parameters.Field("__debezium.source.column.type").text(),
                                 "BIGINT UNSIGNED"))
    return {.type = kDecimal, .is_unsigned = true};
  if (plain == kText && name == "io.confluent.connect.jdbc.data.Json") return {kJsonText};
  absl::Span<const Known> known;
  if (absl::ConsumePrefix(&name, "org.apache.kafka.connect.data.")) known = kConnectNames;
  if (absl::ConsumePrefix(&name, "io.debezium.")) known = kDebeziumNames;
  const auto* found = std::ranges::find(known, name, &Known::name);
  // Only a decimal may be written as a structure.
  if (found == known.end() || (plain >= kStructure && found->type != kDecimal)) return {plain};
  Meaning meaning = {.type = found->type, .unit = found->unit, .has_infinities = true};
  std::ignore = absl::SimpleAtoi(parameters.Field(found->type == kBits ? "length" : "scale").text(),
                                 &meaning.size);
  return meaning;
}

absl::Status ValueMaker::Overspent(int depth) const {
  if (depth > kMaxNesting) return BadData("nested more than ", kMaxNesting, " deep");
  if (values_ > kMaxValuesPerRecord)
    return BadData("holds more than ", kMaxValuesPerRecord, " values");
  return BadData("expands to more than ", kMaxRecordBytes >> 20, " MiB");
}

Value ValueMaker::Integer(int64_t number, const Meaning& meaning) {
  if (meaning.unit != TimeUnit::kNone) return Counted(number, meaning);
  if (meaning.is_unsigned && number < 0)
    return Unsigned(static_cast<uint64_t>(number)).SentAsSigned();
  return Value::Number(arena_.Copy(absl::AlphaNum(number).Piece())).As(meaning.type);
}

Value ValueMaker::Unsigned(uint64_t number) {
  return Value::Number(arena_.Copy(absl::AlphaNum(number).Piece())).As(kDecimal);
}
Value ValueMaker::Float(float number) { return RealValue(number, kFloat, arena_); }
Value ValueMaker::Double(double number) { return RealValue(number, kDouble, arena_); }

Value ValueMaker::Counted(int64_t number, const Meaning& meaning) {
  const bool is_days = meaning.unit == TimeUnit::kDays;
  const bool is_moment = is_days || meaning.type == kTimestamp || meaning.type == kInstant;
  if (const int sign = is_moment && meaning.has_infinities ? InfinitySign(number, meaning.unit) : 0)
    return Value::String(sign > 0 ? "infinity" : "-infinity").As(meaning.type);
  if (is_days) return Text(Line().PutDate(kEpoch + number).view(), kDate);

  constexpr std::array<int64_t, 4> kPerSecond = {1, 1000, 1'000'000, kNanosPerSecond};
  const int64_t per_second = kPerSecond.at(std::to_underlying(meaning.unit));
  const int64_t nanos_each = kNanosPerSecond / per_second;
  if (is_moment)
    return Moment(FloorDivide(number, per_second), FloorRemainder(number, per_second) * nanos_each,
                  meaning.type);
  const int64_t seconds = number / per_second;
  const int64_t nanos = number % per_second * nanos_each;
  return meaning.type == kInterval ? Interval(0, 0, seconds, nanos) : TimeOfDay(seconds, nanos);
}

Value ValueMaker::Date(int64_t year, int month, int day) {
  return Text(Line().Put(year, 4).Put('-').Put(month, 2).Put('-').Put(day, 2).view(), kDate);
}

// MySQL's times may be negative, and longer than a day.
Value ValueMaker::TimeOfDay(int64_t seconds, int64_t nanos) {
  Line line;
  if (seconds < 0 || nanos < 0) line.Put('-');
  return Text(line.PutTime(std::abs(seconds), std::abs(nanos)).view(), kTime);
}

Value ValueMaker::Moment(int64_t seconds, int64_t nanos, DeclaredType type) {
  Line line;
  line.PutDate(kEpoch + FloorDivide(seconds, kSecondsPerDay))
      .Put('T')
      .PutTime(FloorRemainder(seconds, kSecondsPerDay), nanos);
  if (type == kInstant) line.Put('Z');
  return Text(line.view(), type);
}

Value ValueMaker::Interval(int64_t months, int64_t days, int64_t seconds, int64_t nanos) {
  Line line;
  line.Put('P');
  if (months != 0) line.Put(months, 1).Put('M');
  if (days != 0) line.Put(days, 1).Put('D');
  line.Put('T');
  if (seconds / 3600 != 0) line.Put(seconds / 3600, 1).Put('H');
  if (seconds / 60 % 60 != 0) line.Put(seconds / 60 % 60, 1).Put('M');
  if (seconds % 60 < 0 || nanos < 0) line.Put('-');
  return Text(line.Put(std::abs(seconds % 60), 1).PutFraction(std::abs(nanos)).Put('S').view(),
              kInterval);
}

absl::StatusOr<Value> ValueMaker::String(std::string_view text, const Meaning& meaning) {
  if (!IsUtf8(text)) return BadData("a string is not valid UTF-8");
  if (meaning.type == kJson) {
    absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
    // What is not JSON is Debezium's marker for a value that it does not have.
    const absl::StatusOr<Value> parsed = json_.Parse(text, arena_);
    return parsed.ok() ? Value::Json(text, *parsed, arena_) : Value::String(text).As(kJsonText);
  }
  // Debezium's ISO forms end in Z, though they have no zone.
  if (meaning.type == kDate || meaning.type == kTime || meaning.type == kTimestamp)
    absl::ConsumeSuffix(&text, "Z");
  return Value::String(text).As(meaning.type);
}

absl::StatusOr<Value> ValueMaker::Bytes(std::string_view bytes, const Meaning& meaning) {
  if (meaning.type == kDecimal) return Decimal(bytes, meaning.size);
  if (meaning.type == kBits) {
    const std::string bits = BitString(bytes, meaning.size);
    RETURN_IF_ERROR(Spend(bits.size(), /*depth=*/0, /*values=*/0));
    return Text(bits, kBits);
  }
  if (meaning.type == kUuid && bytes.size() == 16) return Text(UuidText(bytes), kUuid);
  return Value::Bytes(bytes).As(kBytes);
}

absl::StatusOr<Value> ValueMaker::ScaledDecimal(const Value& object) {
  const std::optional<int64_t> scale = ParseInt64(object.Field("scale").text());
  if (!scale || object.Field("value").kind() != Value::Kind::kBytes)
    return BadData("a decimal lacks its scale or its bytes");
  return Decimal(object.Field("value").text(), *scale);
}

absl::StatusOr<Value> ValueMaker::Decimal(std::string_view bytes, int64_t scale) {
  if (bytes.size() > kMaxDecimalBytes)
    return BadData("a decimal is longer than ", kMaxDecimalBytes, " bytes");
  const std::optional<std::string> text = FromUnscaledBytes(bytes, scale);
  if (!text) return BadData("a decimal has no bytes, or a scale beyond all reason");
  RETURN_IF_ERROR(Spend(text->size(), /*depth=*/0, /*values=*/0));
  return Value::Number(arena_.Copy(*text)).As(kDecimal);
}

}  // namespace oncesink
