#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "base/civil.h"
#include "record/decimal.h"
#include "sinks/postgres/codec.h"

namespace oncesink::postgres_sink::internal {
namespace {

namespace oid = postgres::oid;

constexpr absl::CivilDay kUnixEpoch(1970, 1, 1);
constexpr absl::CivilDay kPostgresEpoch(2000, 1, 1);
constexpr absl::Duration kDay = absl::Hours(24);
// What Postgres holds, with years counted as ISO 8601 does.
constexpr int64_t kFirstYear = -4712;
constexpr int64_t kLastYearOfDates = 5'874'897;
constexpr int64_t kLastYearOfTimestamps = 294'276;

constexpr absl::Duration SinceUnixEpoch(absl::CivilDay day) {
  return absl::Hours((day - kUnixEpoch) * 24);
}

// A number with its unit. Nothing if the value is not a number.
absl::StatusOr<std::optional<absl::Duration>> Counted(const Value& value,
                                                      const Encoding& encoding) {
  constexpr std::array kUnits = {absl::Seconds(1), absl::Milliseconds(1), absl::Microseconds(1),
                                 absl::Nanoseconds(1), kDay};
  constexpr std::array kPlacesToNanos = {9, 6, 3, 0, 0};
  const std::string_view text = Trimmed(value);
  // Spares every written date the work below.
  if (text.contains(':')) return std::nullopt;
  const std::optional<Decimal> number = Decimal::Parse(text);
  if (!number) return std::nullopt;
  const TimeUnit unit = value.unit() != TimeUnit::kNone ? value.unit() : encoding.unit;
  if (unit == TimeUnit::kNone) {
    return BadData(Describe(value),
                   " is a bare number, and its unit is not guessed; set it in sink.time_units to "
                   "s, ms, us, ns or days");
  }

  const absl::Duration step = kUnits.at(std::to_underlying(unit));
  if (const std::optional<int64_t> whole = number->ToInt64()) return *whole * step;
  if (number->scale() == 0) return absl::InfiniteDuration();
  if (unit == TimeUnit::kDays) return BadData(Describe(value), " is not a whole number of days");
  const Decimal nanos = number->Shifted(kPlacesToNanos.at(std::to_underlying(unit)));
  if (nanos.scale() > 0 && !encoding.round) return TooPrecise(value);
  // Nanoseconds in 64 bits end in 2262, so the microseconds are tried as well.
  if (const std::optional<int64_t> count = nanos.Rounded(0).ToInt64())
    return absl::Nanoseconds(*count);
  return nanos.Shifted(-3)
      .ToInt64()
      .transform([](int64_t n) { return absl::Microseconds(n); })
      .value_or(absl::InfiniteDuration());
}

// To the fraction of a second that the type keeps.
absl::StatusOr<absl::Duration> Fitted(absl::Duration time, int32_t places, const Value& value,
                                      const Encoding& encoding) {
  absl::Duration step = absl::Microseconds(1);
  for (int32_t place = places; place >= 0 && place < 6; ++place) step *= 10;
  if (time % step == absl::ZeroDuration()) return time;
  if (!encoding.round) return TooPrecise(value);
  return absl::Floor(time + step / 2, step);
}

absl::Status CheckYear(absl::Duration since_epoch, const Value& value, int64_t last_year) {
  // For a bare number beyond the usual years, the unit is far more likely wrong than the date
  // right.
  if (since_epoch >= SinceUnixEpoch(absl::CivilDay(1, 1, 1)) &&
      since_epoch < SinceUnixEpoch(absl::CivilDay(10000, 1, 1)))
    return absl::OkStatus();
  if (Decimal::Parse(Trimmed(value)))
    return BadData(Describe(value), " is out of range: it is outside the years 1 to 9999");
  if (since_epoch >= SinceUnixEpoch(absl::CivilDay(kFirstYear, 1, 1)) &&
      since_epoch < SinceUnixEpoch(absl::CivilDay(last_year + 1, 1, 1)))
    return absl::OkStatus();
  return BadData(Describe(value), " is out of range");
}

// Postgres has no year 0, and counts back from 1 BC.
void AppendDate(absl::CivilDay day, std::string_view time_of_day, std::string& out) {
  const bool is_bc = day.year() < 1;
  absl::StrAppendFormat(&out, "%04d-%02d-%02d%s%s", is_bc ? 1 - day.year() : day.year(),
                        day.month(), day.day(), time_of_day, is_bc ? " BC" : "");
}

absl::StatusOr<WrittenTime> Written(const Value& value) {
  if (value.kind() != Value::Kind::kString)
    return BadData(Describe(value), " is not a date or time");
  return ParseWrittenTime(value.text());
}

template <typename Int>
bool AppendInfinity(const Value& value, const Encoding& encoding, std::string& out) {
  const int sign = InfinitySign(Trimmed(value));
  if (sign == 0) return false;
  if (encoding.binary) {
    AppendBigEndian(sign > 0 ? std::numeric_limits<Int>::max() : std::numeric_limits<Int>::min(),
                    out);
  } else {
    out += sign > 0 ? "infinity" : "-infinity";
  }
  return true;
}

absl::Status NeedsZone(const Value& value) {
  return BadData(Describe(value),
                 " is ambiguous: it has no zone; add Z or an offset, or set sink.time_zone");
}

// What a clock in the configured zone, or else in UTC, shows at that moment.
absl::Duration OnWallClock(absl::Duration moment, const Encoding& encoding) {
  return encoding.zone
             ? moment + absl::Seconds(encoding.zone->At(absl::UnixEpoch() + moment).offset)
             : moment;
}

// Since 1970: in UTC for a column with a zone, and on the wall clock for one without.
absl::StatusOr<absl::Duration> Timestamp(const Value& value, bool zoned, const Encoding& encoding) {
  ASSIGN_OR_RETURN(const std::optional<absl::Duration> counted, Counted(value, encoding));
  if (counted) return zoned ? *counted : OnWallClock(*counted, encoding);

  ASSIGN_OR_RETURN(const WrittenTime time, Written(value));
  if (!time.day) return BadData(Describe(value), " has no date");
  const absl::Duration wall =
      SinceUnixEpoch(*time.day) + absl::Nanoseconds(time.nanos_of_day.value_or(0));
  if (time.utc_offset_seconds) {
    const absl::Duration moment = wall - absl::Seconds(*time.utc_offset_seconds);
    return zoned ? moment : OnWallClock(moment, encoding);
  }
  // A schema's timestamp with no zone counts from 1970 as UTC does.
  if (!zoned || (!encoding.zone && value.type() == DeclaredType::kTimestamp)) return wall;
  if (!encoding.zone) return NeedsZone(value);
  const absl::Duration whole = absl::Floor(wall, absl::Seconds(1));
  const absl::TimeZone::TimeInfo local =
      encoding.zone->At(absl::CivilSecond(kUnixEpoch) + absl::ToInt64Seconds(whole));
  if (local.kind != absl::TimeZone::TimeInfo::UNIQUE) {
    return BadData(Describe(value), " is ambiguous: the clocks in ", encoding.zone->name(),
                   " skip or repeat it; add an offset");
  }
  return local.pre - absl::UnixEpoch() + (wall - whole);
}

// MySQL's times may be negative, and run to 838 hours.
bool IsLongerThanADay(std::string_view time) {
  const std::optional<int64_t> hours = ParseInt64(time.substr(0, time.find(':')));
  return time.contains(':') && hours && (*hours >= 24 || time.starts_with('-'));
}

absl::Status NotWithinADay(const Value& value) {
  return BadData(Describe(value), " is not within a day; use a column of type interval");
}

// Postgres rounds an interval's fractions of years and months, and what is finer than `places`.
bool WouldBeRounded(std::string_view interval, int32_t places) {
  const auto mentions = [&](std::string_view a, std::string_view b) {
    return interval.contains(a) || interval.contains(b);
  };
  if ((places < 6 && mentions("micro", "us")) || (places < 3 && mentions("millis", "ms")))
    return true;
  for (size_t point = interval.find('.'); point != std::string_view::npos;
       point = interval.find('.', point + 1)) {
    std::string_view unit = interval.substr(point + 1);
    const std::string_view fraction = unit.substr(0, unit.find_first_not_of("0123456789"));
    unit = absl::StripLeadingAsciiWhitespace(unit.substr(fraction.size()));
    const bool in_iso_date = interval.starts_with('p') && point < interval.find('t');
    const bool is_exact_unit =
        unit.empty() || unit.starts_with('s') || unit.starts_with('h') || unit.starts_with("min") ||
        unit.starts_with("day") ||
        (interval.starts_with('p') && (!in_iso_date || unit.starts_with('d')));
    if (fraction.find_first_not_of('0', is_exact_unit ? places : 0) != std::string_view::npos)
      return true;
  }
  return false;
}

}  // namespace

absl::Status EncodeDate(const Value& value, const Encoding& encoding, std::string& out) {
  if (AppendInfinity<int32_t>(value, encoding, out)) return absl::OkStatus();
  // No count of days is this large, so the string can only be ISO 8601's basic form.
  if (const std::string_view text = Trimmed(value);
      value.kind() == Value::Kind::kString && encoding.unit == TimeUnit::kNone &&
      text.size() == 8 && (text.starts_with("19") || text.starts_with("20")) && ParseInt64(text)) {
    return EncodeDate(Value::String(absl::StrCat(text, "Z")), encoding, out);
  }
  ASSIGN_OR_RETURN(std::optional<absl::Duration> time, Counted(value, encoding));
  if (!time) {
    ASSIGN_OR_RETURN(const WrittenTime written, Written(value));
    if (!written.day) return BadData(Describe(value), " has no date");
    time = SinceUnixEpoch(*written.day) + absl::Nanoseconds(written.nanos_of_day.value_or(0));
  }
  RETURN_IF_ERROR(CheckYear(*time, value, kLastYearOfDates));
  if (*time % kDay != absl::ZeroDuration())
    return BadData(Describe(value), " has a time of day, which a date would lose");
  const absl::CivilDay day = kUnixEpoch + *time / kDay;
  if (encoding.binary) {
    AppendBigEndian(static_cast<int32_t>(day - kPostgresEpoch), out);
  } else {
    AppendDate(day, "", out);
  }
  return absl::OkStatus();
}

absl::Status EncodeTimestamp(const Value& value, const SqlType& type, const Encoding& encoding,
                             std::string& out) {
  if (AppendInfinity<int64_t>(value, encoding, out)) return absl::OkStatus();
  ASSIGN_OR_RETURN(absl::Duration time, Timestamp(value, type.oid == oid::kTimestampTz, encoding));
  RETURN_IF_ERROR(CheckYear(time, value, kLastYearOfTimestamps));
  ASSIGN_OR_RETURN(time, Fitted(time, type.modifier, value, encoding));
  if (encoding.binary) {
    AppendBigEndian(absl::ToInt64Microseconds(time - SinceUnixEpoch(kPostgresEpoch)), out);
  } else {
    const absl::Time moment = absl::UnixEpoch() + time;
    AppendDate(absl::ToCivilDay(moment, absl::UTCTimeZone()),
               absl::FormatTime(" %H:%M:%E6S+00", moment, absl::UTCTimeZone()), out);
  }
  return absl::OkStatus();
}

absl::Status EncodeTimeOfDay(const Value& value, const SqlType& type, const Encoding& encoding,
                             std::string& out) {
  if (type.oid == oid::kTime && value.text() == "24:00:00") {
    out += value.text();
    return absl::OkStatus();
  }
  if (IsLongerThanADay(Trimmed(value))) return NotWithinADay(value);
  ASSIGN_OR_RETURN(std::optional<absl::Duration> time, Counted(value, encoding));
  std::optional<int32_t> offset;
  if (!time) {
    ASSIGN_OR_RETURN(const WrittenTime written, Written(value));
    if (written.day || !written.nanos_of_day)
      return BadData(Describe(value), " has a date, which a time would lose");
    time = absl::Nanoseconds(*written.nanos_of_day);
    offset = written.utc_offset_seconds;
  }
  if (*time < absl::ZeroDuration() || *time >= kDay) return NotWithinADay(value);
  if (type.oid == oid::kTime && offset.value_or(0) != 0)
    return BadData(Describe(value), " has an offset, which the column would lose");
  // With no date, any other zone's offset depends on the season.
  if (type.oid == oid::kTimeTz && !offset && encoding.zone != absl::UTCTimeZone())
    return NeedsZone(value);

  ASSIGN_OR_RETURN(const absl::Duration fitted, Fitted(*time, type.modifier, value, encoding));
  const int64_t seconds = absl::ToInt64Seconds(fitted);
  const int32_t minutes_east = offset.value_or(0) / 60;
  absl::StrAppendFormat(&out, "%02d:%02d:%02d.%06d%c%02d:%02d", seconds / 3600, seconds / 60 % 60,
                        seconds % 60, absl::ToInt64Microseconds(fitted) % 1'000'000,
                        minutes_east < 0 ? '-' : '+', std::abs(minutes_east) / 60,
                        std::abs(minutes_east) % 60);
  return absl::OkStatus();
}

absl::Status EncodeInterval(const Value& value, const SqlType& type, const Encoding& encoding,
                            std::string& out) {
  // The modifier's low half is the precision, and its high half the fields that the column keeps.
  constexpr int32_t kKeepsSeconds = 1 << 12 << 16;
  if (type.modifier >= 0 && (type.modifier & kKeepsSeconds) == 0 && !encoding.round) {
    return BadData(
        "Postgres silently cuts what is finer than this column's fields; make it a plain interval, "
        "or set sink.on_precision_loss to round");
  }
  const int32_t places = type.modifier < 0 ? 6 : std::min(type.modifier & 0xFFFF, 6);
  ASSIGN_OR_RETURN(const std::optional<absl::Duration> counted, Counted(value, encoding));
  if (counted) {
    if (absl::AbsDuration(*counted) >= absl::Microseconds(std::numeric_limits<int64_t>::max()))
      return BadData(Describe(value), " is out of range");
    ASSIGN_OR_RETURN(const absl::Duration fitted, Fitted(*counted, places, value, encoding));
    const bool in_days = value.unit() == TimeUnit::kDays ||
                         (value.unit() == TimeUnit::kNone && encoding.unit == TimeUnit::kDays);
    in_days ? absl::StrAppend(&out, fitted / kDay, " days")
            : absl::StrAppend(&out, absl::ToInt64Microseconds(fitted), " microseconds");
    return absl::OkStatus();
  }

  const std::string_view text = Trimmed(value);
  if (text.empty() || text.contains('\0')) return BadData(Describe(value), " is not an interval");
  if (!encoding.round && WouldBeRounded(absl::AsciiStrToLower(text), places))
    return TooPrecise(value);
  // It is cast with no fields, and then reads as hours and minutes.
  constexpr int32_t kMinuteToSecond = (1 << 11 | 1 << 12) << 16;
  if ((type.modifier & 0x7FFF0000) == kMinuteToSecond && std::ranges::count(text, ':') == 1 &&
      !text.contains('.'))
    return BadData(Describe(value),
                   " is ambiguous in this column; write hours, minutes and seconds");
  if (absl::StartsWithIgnoreCase(absl::StripPrefix(text, "-"), "p")) {
    // Postgres reads ISO 8601 durations only in upper case.
    out += absl::AsciiStrToUpper(text);
    return absl::OkStatus();
  }
  // Under IntervalStyle sql_standard, a minus on the first field would spread to all the others.
  if (absl::StripLeadingAsciiWhitespace(absl::StripPrefix(text, "@")).starts_with('-') &&
      InfinitySign(text) == 0)
    out += absl::StrContainsIgnoreCase(text, "millenn") ? "0 centuries " : "0 millennia ";
  out += text;
  return absl::OkStatus();
}

}  // namespace oncesink::postgres_sink::internal
