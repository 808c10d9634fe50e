#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "sinks/postgres/codec.h"

namespace oncesink::postgres_sink::internal {
namespace {

namespace oid = postgres::oid;

constexpr absl::CivilDay kPostgresEpoch(2000, 1, 1);
constexpr int64_t kDaysToPostgresEpoch = kPostgresEpoch - absl::CivilDay(1970, 1, 1);
constexpr absl::Duration kDay = absl::Hours(24);
// What Postgres holds, with years counted as ISO 8601 does.
constexpr int64_t kFirstYear = -4712;
constexpr int64_t kLastYearOfDates = 5'874'897;
constexpr int64_t kLastYearOfTimestamps = 294'276;
constexpr int32_t kMostPlaces = 6;

table::TimeLimits TimeLimitsOf(const SqlType& type) {
  return {.first_year = kFirstYear,
          .last_year = kLastYearOfTimestamps,
          .places = type.modifier < 0 ? kMostPlaces : std::min(type.modifier & 0xFFFF, kMostPlaces),
          .has_zone = type.oid == oid::kTimestampTz || type.oid == oid::kTimeTz};
}

// Postgres has no year 0, and counts back from 1 BC.
void AppendDate(absl::CivilDay day, std::string_view time_of_day, std::string& out) {
  const bool is_bc = day.year() < 1;
  absl::StrAppendFormat(&out, "%04d-%02d-%02d%s%s", is_bc ? 1 - day.year() : day.year(),
                        day.month(), day.day(), time_of_day, is_bc ? " BC" : "");
}

template <typename Int>
bool AppendInfinity(const Value& value, const Encoding& encoding, std::string& out) {
  const int sign = table::InfinitySign(table::Trimmed(value));
  if (sign == 0) return false;
  if (encoding.binary) {
    AppendBigEndian(sign > 0 ? std::numeric_limits<Int>::max() : std::numeric_limits<Int>::min(),
                    out);
  } else {
    out += sign > 0 ? "infinity" : "-infinity";
  }
  return true;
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
  ASSIGN_OR_RETURN(const absl::CivilDay day,
                   table::ToDate(value, {kFirstYear, kLastYearOfDates}, encoding.rules));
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
  ASSIGN_OR_RETURN(const absl::Duration time,
                   table::ToTimestamp(value, TimeLimitsOf(type), encoding.rules));
  if (encoding.binary) {
    AppendBigEndian(absl::ToInt64Microseconds(time - kDay * kDaysToPostgresEpoch), out);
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
  ASSIGN_OR_RETURN(const table::TimeOfDay time,
                   table::ToTimeOfDay(value, TimeLimitsOf(type), encoding.rules));
  const int64_t seconds = absl::ToInt64Seconds(time.since_midnight);
  const int32_t minutes_east = time.utc_offset_seconds / 60;
  absl::StrAppendFormat(&out, "%02d:%02d:%02d.%06d%c%02d:%02d", seconds / 3600, seconds / 60 % 60,
                        seconds % 60, absl::ToInt64Microseconds(time.since_midnight) % 1'000'000,
                        minutes_east < 0 ? '-' : '+', std::abs(minutes_east) / 60,
                        std::abs(minutes_east) % 60);
  return absl::OkStatus();
}

absl::Status EncodeInterval(const Value& value, const SqlType& type, const Encoding& encoding,
                            std::string& out) {
  // The modifier's low half is the precision, and its high half the fields that the column keeps.
  constexpr int32_t kKeepsSeconds = 1 << 12 << 16;
  if (type.modifier >= 0 && (type.modifier & kKeepsSeconds) == 0 && !encoding.rules.round) {
    return BadData(
        "Postgres silently cuts what is finer than this column's fields; make it a plain interval, "
        "or set sink.on_precision_loss to round");
  }
  const int32_t places = TimeLimitsOf(type).places;
  ASSIGN_OR_RETURN(const std::optional<absl::Duration> counted,
                   table::ToDuration(value, encoding.rules));
  if (counted) {
    if (absl::AbsDuration(*counted) >= absl::Microseconds(std::numeric_limits<int64_t>::max()))
      return table::OutOfRange(value);
    ASSIGN_OR_RETURN(const absl::Duration fitted,
                     table::FitToPlaces(*counted, places, value, encoding.rules));
    const bool in_days =
        value.unit() == TimeUnit::kDays ||
        (value.unit() == TimeUnit::kNone && encoding.rules.unit == TimeUnit::kDays);
    if (in_days) {
      absl::StrAppend(&out, fitted / kDay, " days");
    } else {
      absl::StrAppend(&out, absl::ToInt64Microseconds(fitted), " microseconds");
    }
    return absl::OkStatus();
  }

  const std::string_view text = table::Trimmed(value);
  if (text.empty() || text.contains('\0')) return BadData(Describe(value), " is not an interval");
  if (!encoding.rules.round && WouldBeRounded(absl::AsciiStrToLower(text), places))
    return table::TooPrecise(value);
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
      table::InfinitySign(text) == 0)
    out += absl::StrContainsIgnoreCase(text, "millenn") ? "0 centuries " : "0 millennia ";
  out += text;
  return absl::OkStatus();
}

}  // namespace oncesink::postgres_sink::internal
