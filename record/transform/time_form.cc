#include "record/transform/time_form.h"

#include <algorithm>
#include <array>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/civil.h"
#include "base/text.h"
#include "re2/re2.h"
#include "record/decimal.h"

namespace oncesink::transform {
namespace {

constexpr std::array<std::string_view, 5> kUnitNames = {"s", "ms", "us", "ns", "days"};
constexpr std::array<int, 4> kPlacesToNanos = {9, 6, 3, 0};
constexpr absl::CivilDay kEpochDay(1970, 1, 1);

absl::StatusOr<TimeForm> ParsePattern(std::string_view text) {
  static constexpr LazyRE2 kKnown = {R"(%([YymdejHIMSpbBaAFTzZs%]|E[1-9*][Sf]|E4Y|Ez))"};
  TimeForm form = {.kind = TimeForm::Kind::kPattern};
  // Abseil's %Y would read on into the month, and write the year 987 with three digits.
  form.text = absl::StrReplaceAll(text, {{"%%", "%%"}, {"%Y", "%E4Y"}, {"%F", "%E4Y-%m-%d"}});
  for (size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%')) {
    text.remove_prefix(at);
    std::string_view name;
    if (!RE2::Consume(&text, *kKnown, &name)) {
      return BadData(Quoted(text.substr(0, 2)),
                     " is not among the parts of a pattern; seconds with a fraction are %E*S, or "
                     "%E3S for three digits");
    }
    const char letter = name.back();
    form.has_offset |= letter == 'z' || letter == 's';
    form.has_year |= std::string_view("YyFs").contains(letter);
    form.has_hour |= std::string_view("HITs").contains(letter);
  }
  return form;
}

absl::Status CheckYear(absl::Time time) {
  static const absl::Time kFirst = absl::FromCivil(absl::CivilYear(1), absl::UTCTimeZone());
  static const absl::Time kEnd = absl::FromCivil(absl::CivilYear(10'000), absl::UTCTimeZone());
  if (time >= kFirst && time < kEnd) return absl::OkStatus();
  return BadData("it is outside the years 1 to 9999; is `from` right?");
}

absl::StatusOr<Time> ReadCount(const Value& value, TimeUnit unit, const Draft& draft) {
  const std::string_view text = absl::StripAsciiWhitespace(value.text());
  const std::optional<int64_t> whole = ParseInt64(text);
  if (unit == TimeUnit::kDays) {
    if (!whole) return BadData(draft.Show(value), " is not a whole number of days");
    return Time{Time::Kind::kDate, absl::UnixEpoch() + *whole * absl::Hours(24)};
  }
  if (whole) {
    constexpr std::array kSteps = {absl::Seconds(1), absl::Milliseconds(1), absl::Microseconds(1),
                                   absl::Nanoseconds(1)};
    return Time{.at = absl::UnixEpoch() + *whole * kSteps.at(std::to_underlying(unit))};
  }
  const std::optional<Decimal> number = Decimal::Parse(text);
  if (!number) return BadData(draft.Show(value), " is not a number");
  const Decimal nanos = number->Shifted(kPlacesToNanos.at(std::to_underlying(unit)));
  if (nanos.scale() > 0) return BadData(draft.Show(value), " has digits below a nanosecond");
  const Decimal seconds = nanos.Shifted(-9).Rounded(0);
  absl::int128 count = 0;
  if (seconds.whole_digits() > 12 ||
      !absl::SimpleAtoi(
          absl::StrCat(nanos.negative ? "-0" : "0", nanos.digits, std::string(nanos.exponent, '0')),
          &count))
    return Time{.at = absl::InfiniteFuture()};
  return Time{.at = absl::FromUnixSeconds(static_cast<int64_t>(count / kNanosPerSecond)) +
                    absl::Nanoseconds(static_cast<int64_t>(count % kNanosPerSecond))};
}

absl::StatusOr<Time> ReadIso(const Value& value, const Draft& draft) {
  if (const std::optional<absl::Duration> usual = ParseUsualMoment(value.text()))
    return Time{.at = absl::UnixEpoch() + *usual};
  const absl::StatusOr<WrittenTime> written = ParseWrittenTime(value.text());
  if (value.kind() == Value::Kind::kNumber)
    return BadData(draft.Show(value), " is a bare number; set `from` to its unit");
  if (!written.ok() || !written->day) {
    return BadData(draft.Show(value),
                   " is not a date in a form that has only one reading; give `from` a pattern");
  }
  const absl::Time wall = absl::FromCivil(*written->day, absl::UTCTimeZone()) +
                          absl::Nanoseconds(written->nanos_of_day.value_or(0));
  if (!written->nanos_of_day) return Time{Time::Kind::kDate, wall};
  if (!written->utc_offset_seconds) return Time{Time::Kind::kWallClock, wall};
  return Time{.at = wall - absl::Seconds(*written->utc_offset_seconds)};
}

// Returns the moment at which the zone's clocks show the time.
absl::StatusOr<absl::Time> InstantOf(const Time& time, const std::optional<absl::TimeZone>& zone) {
  if (time.kind == Time::Kind::kInstant) return time.at;
  if (!zone) return BadData("it has no zone; set `zone`");
  const absl::TimeZone::CivilInfo wall = absl::UTCTimeZone().At(time.at);
  const absl::TimeZone::TimeInfo local = zone->At(wall.cs);
  if (local.kind != absl::TimeZone::TimeInfo::UNIQUE)
    return BadData("the clocks in ", zone->name(), " skip or repeat that time");
  return local.pre + wall.subsecond;
}

// Returns the moment at which UTC's clocks show what the zone's show at that time.
absl::Time WallClockOf(const Time& time, const std::optional<absl::TimeZone>& zone) {
  if (time.kind != Time::Kind::kInstant || !zone) return time.at;
  return time.at + absl::Seconds(zone->At(time.at).offset);
}

// Returns the seconds since 1970, and the nanoseconds after them.
std::pair<int64_t, int64_t> Split(absl::Time time) {
  const int64_t seconds = absl::ToUnixSeconds(time);
  return {seconds, absl::ToInt64Nanoseconds(time - absl::FromUnixSeconds(seconds))};
}

// What is left of a unit becomes a fraction, so that no digit is lost.
absl::StatusOr<Value> WriteCount(absl::Time time, TimeUnit unit, Draft& draft) {
  const auto [seconds, nanos] = Split(time);
  const absl::int128 total = absl::int128(seconds) * kNanosPerSecond + nanos;
  const auto places = static_cast<size_t>(kPlacesToNanos.at(std::to_underlying(unit)));
  std::string text = absl::StrFormat("%0*d", places + 1, total < 0 ? -total : total);
  text.insert(text.size() - places, ".");
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  if (total < 0) text.insert(0, "-");
  ASSIGN_OR_RETURN(const std::string_view kept, draft.Keep(text));
  return Value::Number(kept).As(ParseInt64(kept) ? DeclaredType::kInt64 : DeclaredType::kDecimal);
}

}  // namespace

absl::StatusOr<TimeForm> TimeForm::Parse(std::string_view text) {
  if (text.contains('%')) return ParsePattern(text);
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (word == "iso") return TimeForm();
  if (word == "date") return TimeForm{.kind = Kind::kDate, .text = word};
  if (word == "time_of_day") return TimeForm{.kind = Kind::kTimeOfDay, .text = word};
  const auto* unit = std::ranges::find(kUnitNames, word);
  if (unit != kUnitNames.end())
    return TimeForm{Kind::kUnit, static_cast<TimeUnit>(unit - kUnitNames.begin()), word};
  return BadData(Quoted(text),
                 " is not s, ms, us, ns, days, iso, date, time_of_day or a strftime pattern such "
                 "as %Y-%m-%d %H:%M:%S");
}

absl::Status TimeForm::CheckReadable() const {
  if (kind == Kind::kDate || kind == Kind::kTimeOfDay)
    return BadData(text, " is only for `to`; iso reads a date too");
  if (kind != Kind::kPattern) return absl::OkStatus();
  if (text.contains("%Z"))
    return BadData(
        "a name such as CST means several zones; write it as plain text, and set `zone`");
  return has_year ? absl::OkStatus() : BadData("a pattern to read by needs a year");
}

absl::StatusOr<Time> TimeForm::Read(const Value& value, const Draft& draft) const {
  if (value.kind() != Value::Kind::kString && value.kind() != Value::Kind::kNumber)
    return BadData(draft.Show(value), " is not a time");
  Time time;
  if (kind == Kind::kUnit) {
    ASSIGN_OR_RETURN(time, ReadCount(value, unit, draft));
  } else if (kind != Kind::kPattern) {
    ASSIGN_OR_RETURN(time, ReadIso(value, draft));
  } else if (value.text().contains('\0') ||
             !absl::ParseTime(text, value.text(), absl::UTCTimeZone(), &time.at, nullptr)) {
    return BadData(draft.Show(value),
                   " does not fit the pattern in `from`, or is no such day or time");
  } else if (!has_offset) {
    time.kind = has_hour ? Time::Kind::kWallClock : Time::Kind::kDate;
  }
  RETURN_IF_ERROR(CheckYear(time.at));
  return time;
}

absl::StatusOr<Value> TimeForm::Write(Time time, const std::optional<absl::TimeZone>& zone,
                                      Draft& draft) const {
  constexpr int64_t kSecondsPerDay = 86'400;
  const absl::Time wall = WallClockOf(time, zone);
  const absl::CivilDay day = absl::ToCivilDay(wall, absl::UTCTimeZone());
  const auto [seconds, nanos] = Split(wall);
  const int64_t second_of_day = seconds - (day - kEpochDay) * kSecondsPerDay;
  const bool stays_unzoned = kind == Kind::kIso && time.kind != Time::Kind::kInstant && !zone;
  if (kind == Kind::kDate || (stays_unzoned && time.kind == Time::Kind::kDate))
    return draft.make().Date(day.year(), day.month(), day.day());
  if (stays_unzoned) return draft.make().Moment(seconds, nanos, DeclaredType::kTimestamp);
  if (kind == Kind::kTimeOfDay) return draft.make().TimeOfDay(second_of_day, nanos);
  if (unit == TimeUnit::kDays) {
    if (second_of_day != 0 || nanos != 0)
      return BadData("it has a time of day, which days would lose; convert it to date first");
    return draft.make().Integer(day - kEpochDay, {DeclaredType::kInt64});
  }
  std::string written;
  if (kind == Kind::kPattern && !has_offset && !text.contains("%Z")) {
    written = absl::FormatTime(text, wall, absl::UTCTimeZone());
  } else {
    ASSIGN_OR_RETURN(const absl::Time instant, InstantOf(time, zone));
    if (kind == Kind::kUnit) return WriteCount(instant, unit, draft);
    const auto [whole, rest] = Split(instant);
    if (kind == Kind::kIso) return draft.make().Moment(whole, rest, DeclaredType::kInstant);
    written = absl::FormatTime(text, instant, zone.value_or(absl::UTCTimeZone()));
  }
  ASSIGN_OR_RETURN(const std::string_view kept, draft.Keep(written));
  return Value::String(kept).As(DeclaredType::kText);
}

DeclaredType TimeForm::type() const {
  constexpr std::array kTypes = {DeclaredType::kInt64, DeclaredType::kInstant, DeclaredType::kDate,
                                 DeclaredType::kTime, DeclaredType::kText};
  return kTypes.at(std::to_underlying(kind));
}

}  // namespace oncesink::transform
