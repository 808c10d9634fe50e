#include <array>

#include "base/civil.h"
#include "sinks/table/convert.h"

namespace oncesink::table {
namespace {

constexpr absl::CivilDay kUnixEpoch(1970, 1, 1);
constexpr absl::Duration kDay = absl::Hours(24);

constexpr absl::Duration SinceUnixEpoch(absl::CivilDay day) {
  return absl::Hours((day - kUnixEpoch) * 24);
}

absl::Status CheckYear(absl::Duration since_epoch, const Value& value, const TimeLimits& limits) {
  // The calendar is slow to ask, and no year is shorter than this.
  constexpr int64_t kSecondsPerYear = int64_t{365} * 24 * 3600;
  if (limits.first_year <= 1970 && since_epoch >= absl::ZeroDuration() &&
      since_epoch <
          absl::Seconds((std::min<int64_t>(limits.last_year, 9999) - 1969) * kSecondsPerYear))
    return absl::OkStatus();
  const auto is_within = [&](int64_t first_year, int64_t last_year) {
    return since_epoch >= SinceUnixEpoch(absl::CivilDay(first_year, 1, 1)) &&
           since_epoch < SinceUnixEpoch(absl::CivilDay(last_year + 1, 1, 1));
  };
  // For a bare number beyond the usual years, the unit is far more likely wrong than the date
  // right.
  if (!is_within(1, 9999) && Decimal::Parse(Trimmed(value)))
    return BadData(Describe(value), " is out of range: it is outside the years 1 to 9999");
  return is_within(limits.first_year, limits.last_year) ? absl::OkStatus() : OutOfRange(value);
}

absl::StatusOr<WrittenTime> Written(const Value& value) {
  if (value.kind() != Value::Kind::kString)
    return BadData(Describe(value), " is not a date or time");
  return ParseWrittenTime(value.text());
}

absl::Status NeedsZone(const Value& value) {
  return BadData(Describe(value),
                 " is ambiguous: it has no zone; add Z or an offset, or set sink.time_zone");
}

// Returns what a clock in the configured zone, or else in UTC, shows at that moment.
absl::Duration OnWallClock(absl::Duration moment, const ValueRules& rules) {
  return rules.zone ? moment + absl::Seconds(rules.zone->At(absl::UnixEpoch() + moment).offset)
                    : moment;
}

absl::StatusOr<absl::Duration> ReadTimestamp(const Value& value, bool zoned,
                                             const ValueRules& rules) {
  if (value.kind() == Value::Kind::kString) {
    if (const std::optional<absl::Duration> moment = ParseUsualMoment(value.text()))
      return zoned ? *moment : OnWallClock(*moment, rules);
  }
  ASSIGN_OR_RETURN(const std::optional<absl::Duration> counted, ToDuration(value, rules));
  if (counted) return zoned ? *counted : OnWallClock(*counted, rules);

  ASSIGN_OR_RETURN(const WrittenTime time, Written(value));
  if (!time.day) return BadData(Describe(value), " has no date");
  const absl::Duration wall =
      SinceUnixEpoch(*time.day) + absl::Nanoseconds(time.nanos_of_day.value_or(0));
  if (time.utc_offset_seconds) {
    const absl::Duration moment = wall - absl::Seconds(*time.utc_offset_seconds);
    return zoned ? moment : OnWallClock(moment, rules);
  }
  // A schema's timestamp with no zone counts from 1970 as UTC does.
  if (!zoned || (!rules.zone && value.type() == DeclaredType::kTimestamp)) return wall;
  if (!rules.zone) return NeedsZone(value);
  const absl::Duration whole = absl::Floor(wall, absl::Seconds(1));
  const absl::TimeZone::TimeInfo local =
      rules.zone->At(absl::CivilSecond(kUnixEpoch) + absl::ToInt64Seconds(whole));
  if (local.kind != absl::TimeZone::TimeInfo::UNIQUE) {
    return BadData(Describe(value), " is ambiguous: the clocks in ", rules.zone->name(),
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

}  // namespace

absl::StatusOr<std::optional<absl::Duration>> ToDuration(const Value& value,
                                                         const ValueRules& rules) {
  constexpr std::array kUnits = {absl::Seconds(1), absl::Milliseconds(1), absl::Microseconds(1),
                                 absl::Nanoseconds(1), kDay};
  constexpr std::array kPlacesToNanos = {9, 6, 3, 0, 0};
  const std::string_view text = Trimmed(value);
  // Spares every written date the work below.
  if (text.contains(':')) return std::nullopt;
  const std::optional<Decimal> number = Decimal::Parse(text);
  if (!number) return std::nullopt;
  const TimeUnit unit = value.unit() != TimeUnit::kNone ? value.unit() : rules.unit;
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
  if (nanos.scale() > 0 && !rules.round) return TooPrecise(value);
  // Nanoseconds in 64 bits end in 2262, so the microseconds are tried as well.
  if (const std::optional<int64_t> count = nanos.Rounded(0).ToInt64())
    return absl::Nanoseconds(*count);
  return nanos.Shifted(-3)
      .ToInt64()
      .transform([](int64_t n) { return absl::Microseconds(n); })
      .value_or(absl::InfiniteDuration());
}

absl::Duration LastPlace(int32_t places) {
  constexpr std::array<int64_t, 10> kNanos = {
      1'000'000'000, 100'000'000, 10'000'000, 1'000'000, 100'000, 10'000, 1000, 100, 10, 1};
  return absl::Nanoseconds(kNanos.at(places));
}

absl::StatusOr<absl::Duration> FitToPlaces(absl::Duration time, int32_t places, const Value& value,
                                           const ValueRules& rules) {
  const absl::Duration step = LastPlace(places);
  if (time % step == absl::ZeroDuration()) return time;
  if (!rules.round) return TooPrecise(value);
  return absl::Floor(time + step / 2, step);
}

absl::StatusOr<absl::CivilDay> ToDate(const Value& value, const TimeLimits& limits,
                                      const ValueRules& rules) {
  // No count of days is this large, so the string can only be ISO 8601's basic form.
  if (const std::string_view text = Trimmed(value);
      value.kind() == Value::Kind::kString && rules.unit == TimeUnit::kNone && text.size() == 8 &&
      (text.starts_with("19") || text.starts_with("20")) && ParseInt64(text)) {
    return ToDate(Value::String(absl::StrCat(text, "Z")), limits, rules);
  }
  ASSIGN_OR_RETURN(std::optional<absl::Duration> time, ToDuration(value, rules));
  if (!time) {
    ASSIGN_OR_RETURN(const WrittenTime written, Written(value));
    if (!written.day) return BadData(Describe(value), " has no date");
    time = SinceUnixEpoch(*written.day) + absl::Nanoseconds(written.nanos_of_day.value_or(0));
  }
  RETURN_IF_ERROR(CheckYear(*time, value, limits));
  if (*time % kDay != absl::ZeroDuration())
    return BadData(Describe(value), " has a time of day, which a date would lose");
  return kUnixEpoch + *time / kDay;
}

absl::StatusOr<absl::Duration> ToTimestamp(const Value& value, const TimeLimits& limits,
                                           const ValueRules& rules) {
  ASSIGN_OR_RETURN(const absl::Duration time, ReadTimestamp(value, limits.has_zone, rules));
  RETURN_IF_ERROR(CheckYear(time, value, limits));
  return FitToPlaces(time, limits.places, value, rules);
}

absl::StatusOr<TimeOfDay> ToTimeOfDay(const Value& value, const TimeLimits& limits,
                                      const ValueRules& rules) {
  if (IsLongerThanADay(Trimmed(value))) return NotWithinADay(value);
  ASSIGN_OR_RETURN(std::optional<absl::Duration> time, ToDuration(value, rules));
  std::optional<int32_t> offset;
  if (!time) {
    ASSIGN_OR_RETURN(const WrittenTime written, Written(value));
    if (written.day || !written.nanos_of_day)
      return BadData(Describe(value), " has a date, which a time would lose");
    time = absl::Nanoseconds(*written.nanos_of_day);
    offset = written.utc_offset_seconds;
  }
  if (*time < absl::ZeroDuration() || *time >= kDay) return NotWithinADay(value);
  if (!limits.has_zone && offset.value_or(0) != 0)
    return BadData(Describe(value), " has an offset, which the column would lose");
  // With no date, any other zone's offset depends on the season.
  if (limits.has_zone && !offset && rules.zone != absl::UTCTimeZone()) return NeedsZone(value);
  ASSIGN_OR_RETURN(const absl::Duration fitted, FitToPlaces(*time, limits.places, value, rules));
  return TimeOfDay{fitted, offset.value_or(0)};
}

}  // namespace oncesink::table
