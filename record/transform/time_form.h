// The ways in which a field can hold a time.
#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "record/transform/draft.h"

namespace oncesink::transform {

// A time as a field has given it.
struct Time {
  enum class Kind { kInstant, kWallClock, kDate };

  Kind kind = Kind::kInstant;
  absl::Time at;  // Unless it is an instant, this is the moment at which UTC's clocks show it.
};

struct TimeForm {
  enum class Kind { kUnit, kIso, kDate, kTimeOfDay, kPattern };

  static absl::StatusOr<TimeForm> Parse(std::string_view text);
  // It is bad data unless a whole time can be read from this form.
  absl::Status CheckReadable() const;

  // These fail with bad data. The value is not null.
  absl::StatusOr<Time> Read(const Value& value, const Draft& draft) const;
  absl::StatusOr<Value> Write(Time time, const std::optional<absl::TimeZone>& zone,
                              Draft& draft) const;
  DeclaredType type() const;

  Kind kind = Kind::kIso;
  TimeUnit unit = TimeUnit::kNone;
  std::string text = "iso";  // A pattern is as Abseil takes it.
  bool has_offset = false;   // These three say what a pattern holds.
  bool has_year = false;
  bool has_hour = false;
};

}  // namespace oncesink::transform
