#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/time/civil_time.h"
#include "absl/time/time.h"
#include "base/status.h"

namespace oncesink {

inline constexpr int64_t kNanosPerSecond = 1'000'000'000;

// A date, a time of day, or both, with exactly the parts that were written.
struct WrittenTime {
  std::optional<absl::CivilDay> day;
  std::optional<int64_t> nanos_of_day;
  std::optional<int32_t> utc_offset_seconds;
};

// Reads ISO 8601 and RFC 3339, RFC 2822 and HTTP dates, and the forms that SQL, Go, Java and
// JavaScript print. Refuses what could mean two things, such as 01/02/2024 or the zone CST.
absl::StatusOr<WrittenTime> ParseWrittenTime(std::string_view text);

// Returns the time since 1970 of a text such as 2024-10-04T13:05:00.123Z, several times faster than
// that. For any other form it returns nothing.
std::optional<absl::Duration> ParseUsualMoment(std::string_view text);

// Reads a date and a time with its zone, or a date alone for its midnight in UTC.
absl::StatusOr<absl::Time> ParseMoment(std::string_view text);

// Takes UTC, or a name such as Europe/Berlin.
absl::StatusOr<absl::TimeZone> ParseZone(std::string_view name);

}  // namespace oncesink
