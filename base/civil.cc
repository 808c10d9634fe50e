#include "base/civil.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"

namespace oncesink {
namespace {

constexpr size_t kMaxLength = 100;

constexpr std::array<std::string_view, 12> kMonths = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays = {
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};

// The place, from 1, of the name that `word` is or abbreviates; else 0.
int Lookup(absl::Span<const std::string_view> names, std::string_view word) {
  for (size_t i = 0; word.size() >= 3 && i < names.size(); ++i) {
    if (absl::StartsWithIgnoreCase(names[i], word)) return static_cast<int>(i) + 1;
  }
  return 0;
}

int ToInt(std::string_view digits) {
  int number = 0;
  for (const char digit : digits.substr(0, 9)) number = number * 10 + (digit - '0');
  return number;
}

absl::Status Malformed() {
  return BadData("is not a date or time; write it as 2024-10-04T13:05:00Z");
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  absl::StatusOr<WrittenTime> Parse() {
    if (!AtTimeOfDay()) {
      RETURN_IF_ERROR(Date());
      if (rest_.empty()) return time_;
      if (!Eat("Tt")) Skip(" ,");
    }
    if (AtTimeOfDay() || Run(absl::ascii_isdigit).size() == 6) RETURN_IF_ERROR(TimeOfDay());
    RETURN_IF_ERROR(Zone());
    if (!rest_.empty()) return Malformed();
    return time_;
  }

 private:
  template <typename Test>
  std::string_view Run(Test test) const {
    size_t size = 0;
    while (size < rest_.size() && test(rest_[size])) ++size;
    return rest_.substr(0, size);
  }
  std::string_view Take(std::string_view start) {
    rest_.remove_prefix(start.size());
    return start;
  }
  std::string_view Digits() {
    return Take(Run([](char c) { return c >= '0' && c <= '9'; }));
  }
  std::string_view Word() const { return Run(absl::ascii_isalpha); }
  bool Eat(std::string_view any_of) {
    if (rest_.empty() || !std::ranges::contains(any_of, rest_[0])) return false;
    rest_.remove_prefix(1);
    return true;
  }
  void Skip(std::string_view any_of) {
    while (Eat(any_of)) {
    }
  }
  bool AtTimeOfDay() const {
    const size_t digits = Run(absl::ascii_isdigit).size();
    return (digits == 1 || digits == 2) && rest_.substr(digits).starts_with(':');
  }

  // One of a date's three parts: digits, or the name of a month.
  struct Part {
    std::string_view digits;
    int month = 0;
  };
  Part DatePart() {
    if (const std::string_view digits = Digits(); !digits.empty()) return {.digits = digits};
    return {.month = Lookup(kMonths, Take(Word()))};
  }

  absl::Status Date() {
    if (Lookup(kWeekdays, Word()) != 0) {
      Take(Word());
      Skip(", ");
    }
    // ISO 8601 gives a year past 9999 a plus, and one before 1 a minus.
    const bool is_negative = rest_.starts_with('-');
    const bool is_signed = Eat("+-");
    const Part first = DatePart();
    if (is_signed && first.digits.size() < 4) return Malformed();
    if (const std::string_view all = first.digits; all.size() == 8 && !Word().empty()) {
      return SetDay(ToInt(all.substr(0, 4)), ToInt(all.substr(4, 2)), all.substr(6));
    }
    if (rest_.empty() && !first.digits.empty()) return BadData("is a bare number, with no unit");
    const bool dotted = rest_.starts_with('.');
    Skip("-/., ");
    const Part second = DatePart();
    Skip("-/., ");
    if (first.month != 0 && AtTimeOfDay()) return YearLast(first.month, second.digits);
    const Part third = DatePart();

    if (first.digits.size() > 9) return BadData("has a year that is out of range");
    if (first.digits.size() >= 4) {
      return SetDay(ToInt(first.digits) * (is_negative ? -1 : 1),
                    second.month + ToInt(second.digits), third.digits);
    }
    if (third.digits.size() == 2) return BadData("has a two-digit year; write all four digits");
    if (third.digits.size() != 4) return Malformed();
    const int year = ToInt(third.digits);
    if (first.month != 0) return SetDay(year, first.month, second.digits);
    if (second.month != 0) return SetDay(year, second.month, first.digits);
    // Nobody puts the month first with dots. With slashes, even 25/12 is refused: taking it would
    // store half of a feed and reject the other half.
    if (dotted) return SetDay(year, ToInt(second.digits), first.digits);
    return BadData("is ambiguous: the day or the month may come first; write it as YYYY-MM-DD");
  }

  // "Fri Oct 4 13:05:00 UTC 2024", as Java and the date command print it.
  absl::Status YearLast(int month, std::string_view day_digits) {
    const size_t space = rest_.rfind(' ');
    const std::string_view year = rest_.substr(space + 1);
    if (space == std::string_view::npos || year.size() != 4 ||
        year.find_first_not_of("0123456789") != std::string_view::npos)
      return Malformed();
    rest_ = rest_.substr(0, space);
    return SetDay(ToInt(year), month, day_digits);
  }

  absl::Status SetDay(int year, int month, std::string_view day_digits) {
    if (day_digits.empty() || day_digits.size() > 2 || month == 0) return Malformed();
    const int day = ToInt(day_digits);
    time_.day = absl::CivilDay(year, month, day);
    if (year == 0 || time_.day->month() != month || time_.day->day() != day) {
      return BadData("is a date that does not exist");
    }
    return absl::OkStatus();
  }

  absl::Status TimeOfDay() {
    std::string_view hours = Digits();
    std::string_view minutes;
    std::string_view seconds = "00";
    bool has_seconds = true;
    if (hours.size() == 6) {
      minutes = hours.substr(2, 2);
      seconds = hours.substr(4);
      hours = hours.substr(0, 2);
    } else {
      Eat(":");
      minutes = Digits();
      has_seconds = Eat(":");
      if (has_seconds) seconds = Digits();
    }
    if (minutes.size() != 2 || seconds.size() != 2) return Malformed();

    int64_t nanos = 0;
    if (has_seconds && Eat(".,")) {
      const std::string_view fraction = Digits();
      if (fraction.empty()) return Malformed();
      if (fraction.find_first_not_of('0', 9) != std::string_view::npos) {
        return BadData("is finer than a nanosecond");
      }
      nanos = ToInt(fraction);
      for (size_t place = fraction.size(); place < 9; ++place) nanos *= 10;
    }

    int hour = ToInt(hours);
    Skip(" ");
    const bool pm = absl::EqualsIgnoreCase(Word(), "pm");
    if (pm || absl::EqualsIgnoreCase(Word(), "am")) {
      if (hour < 1 || hour > 12) return Malformed();
      hour = hour % 12 + (pm ? 12 : 0);
      Take(Word());
    }
    if (hour > 23 || ToInt(minutes) > 59 || ToInt(seconds) > 59) {
      return BadData("is a time of day that does not exist");
    }
    time_.nanos_of_day =
        ((hour * 60 + ToInt(minutes)) * 60 + ToInt(seconds)) * kNanosPerSecond + nanos;
    return absl::OkStatus();
  }

  absl::Status Zone() {
    Skip(" ");
    if (const std::string_view name = Take(Word()); !name.empty()) {
      const std::string upper = absl::AsciiStrToUpper(name);
      if (upper != "Z" && upper != "UTC" && upper != "GMT" && upper != "UT") {
        return BadData(
            "has a zone name, which may mean several zones; write an offset such as +02:00");
      }
      time_.utc_offset_seconds = 0;
    }
    const bool west = rest_.starts_with('-');
    if (Eat("+-")) {
      std::string_view hours = Digits();
      std::string_view minutes = "00";
      if (hours.size() == 4) {
        minutes = hours.substr(2);
        hours = hours.substr(0, 2);
      } else if (Eat(":")) {
        minutes = Digits();
      }
      if (hours.empty() || hours.size() > 2 || ToInt(hours) > 15 || minutes.size() != 2 ||
          ToInt(minutes) > 59) {
        return Malformed();
      }
      time_.utc_offset_seconds = (ToInt(hours) * 60 + ToInt(minutes)) * (west ? -60 : 60);
    }
    // After an offset, Java, JavaScript and Go add the zone's name, which tells nothing more.
    Skip(" ");
    rest_ = rest_.substr(0, rest_.find(" m=+"));  // Go's monotonic clock.
    const bool bracketed = (rest_.starts_with('[') && rest_.ends_with(']')) ||
                           (rest_.starts_with('(') && rest_.ends_with(')'));
    const bool abbreviated =
        rest_.size() >= 3 && (Run(absl::ascii_isupper) == rest_ ||
                              (rest_.size() == 3 && rest_[0] == (west ? '-' : '+')));
    if (time_.utc_offset_seconds && (bracketed || abbreviated)) rest_ = {};
    return absl::OkStatus();
  }

  std::string_view rest_;
  WrittenTime time_;
};

}  // namespace

std::optional<absl::Duration> ParseUsualMoment(std::string_view text) {
  constexpr std::string_view kForm = "0000-00-00T00:00:00";
  if (text.size() <= kForm.size() || text.size() > kForm.size() + 11 || text.back() != 'Z' ||
      text[4] != '-' || text[7] != '-' || text[10] != 'T' || text[13] != ':' || text[16] != ':')
    return std::nullopt;
  bool are_digits = true;
  const auto digit = [&](size_t at) {
    const unsigned value = static_cast<unsigned char>(text[at]) - unsigned{'0'};
    are_digits &= value <= 9;
    return value;
  };
  const auto pair = [&](size_t at) { return 10 * digit(at) + digit(at + 1); };
  const unsigned year = 100 * pair(0) + pair(2);
  const unsigned month = pair(5);
  const unsigned day = pair(8);
  const unsigned hour = pair(11);
  const unsigned minute = pair(14);
  const unsigned second = pair(17);
  int64_t nanos = 0;
  if (const size_t end = text.size() - 1; end > kForm.size()) {
    if (text[kForm.size()] != '.' || end == kForm.size() + 1) return std::nullopt;
    for (size_t at = kForm.size() + 1; at <= kForm.size() + 9; ++at)
      nanos = 10 * nanos + (at < end ? digit(at) : 0);
  }
  if (!are_digits || year == 0 || hour > 23 || minute > 59 || second > 59) return std::nullopt;
  const std::chrono::year_month_day date(std::chrono::year(static_cast<int>(year)),
                                         std::chrono::month(month), std::chrono::day(day));
  if (!date.ok()) return std::nullopt;
  const int64_t days = std::chrono::sys_days(date).time_since_epoch().count();
  const absl::Duration whole = absl::Seconds(((days * 24 + hour) * 60 + minute) * 60 + second);
  return nanos == 0 ? whole : whole + absl::Nanoseconds(nanos);
}

absl::StatusOr<WrittenTime> ParseWrittenTime(std::string_view text) {
  absl::StatusOr<WrittenTime> time =
      text.size() > kMaxLength ? Malformed() : Parser(absl::StripAsciiWhitespace(text)).Parse();
  if (!time.ok()) return BadData(Quoted(text), " ", time.status().message());
  return time;
}

absl::StatusOr<absl::Time> ParseMoment(std::string_view text) {
  ASSIGN_OR_RETURN(const WrittenTime time, ParseWrittenTime(text));
  if (!time.day) return BadData(Quoted(text), " has no date");
  if (time.nanos_of_day && !time.utc_offset_seconds) {
    return BadData(Quoted(text), " has no zone; add Z or an offset such as +02:00");
  }
  return absl::FromCivil(*time.day, absl::UTCTimeZone()) +
         absl::Nanoseconds(time.nanos_of_day.value_or(0)) -
         absl::Seconds(time.utc_offset_seconds.value_or(0));
}

absl::StatusOr<absl::TimeZone> ParseZone(std::string_view name) {
  absl::TimeZone zone;
  name = absl::StripAsciiWhitespace(name);
  if (absl::EqualsIgnoreCase(name, "UTC")) return absl::UTCTimeZone();
  // Abseil would also take a path, and "localtime", which differs between workers.
  if (name.contains('/') && absl::ascii_isupper(name[0]) && !name.contains('.') &&
      absl::LoadTimeZone(name, &zone))
    return zone;
  return BadData(
      Quoted(name),
      " is not in this machine's time zone database; write UTC or a name such as Europe/Berlin");
}

}  // namespace oncesink
