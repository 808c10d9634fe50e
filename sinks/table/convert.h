// Turns a record's values into those of a column's logical type. A value is converted exactly, or
// it is bad data. A store then only puts the result into its own wire form.
//
// No function takes a value that is null or absent.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/civil_time.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "record/decimal.h"
#include "record/value.h"
#include "sinks/table/schema.h"

namespace oncesink::table {

// How the config says to read the values of one column.
struct ValueRules {
  TimeUnit unit = TimeUnit::kNone;     // A bare number counts these.
  std::optional<absl::TimeZone> zone;  // A time that names no zone is in this one.
  bool round = false;                  // Digits that the column does not keep may be lost.
  bool bytes_are_hex = false;          // Otherwise bytes inside JSON strings are base64.
  // Whether a string that goes to a JSON column is the document, or else a JSON string.
  std::optional<bool> parses_json_text;
  // With no schema, its JSON columns are strings. MongoDB's values come in wrappers.
  bool is_from_debezium = false;
};

// Returns the value that is meant, spelled for this kind of column. It may lie in `storage`. It is
// bad data if the column holds no such thing, however alike the two are spelled. This comes before
// any of the functions below, and is in meaning.cc.
absl::StatusOr<Value> Interpret(const Value& sent, ColumnKind kind, const ValueRules& rules,
                                std::string& storage);

// These are in convert.cc.

absl::StatusOr<bool> ToBoolean(const Value& value);
using Uuid = std::array<char, 16>;
absl::StatusOr<Uuid> ToUuid(const Value& value, const ValueRules& rules);
// The result lies in the value, or in `storage`.
absl::StatusOr<std::string_view> ToBytes(const Value& value, const ValueRules& rules,
                                         std::string& storage);
// Returns whether the value is a string whose text is the document for a JSON column.
bool IsJsonDocument(const Value& value, const ValueRules& rules);

// Returns a number's or a string's text without the space around it, and nothing for other values.
std::string_view Trimmed(const Value& value);
// Returns 1 for "Infinity", -1 for "-inf", and so on. Any other text gives 0.
int InfinitySign(std::string_view text);
absl::Status TooPrecise(const Value& value);
absl::Status OutOfRange(const Value& value);

// These are in convert_numbers.cc.

absl::StatusOr<int64_t> ToInteger(const Value& value, int64_t lowest, int64_t highest);
absl::StatusOr<float> ToFloat(const Value& value, const ValueRules& rules);
absl::StatusOr<double> ToDouble(const Value& value, const ValueRules& rules);
// Returns the text that those two read, with one spelling for each infinity.
std::string_view FloatText(const Value& value);

// How many digits a column keeps before and after the point.
struct DecimalLimits {
  int64_t whole_digits = 0;
  int64_t scale = 0;
};
// A decimal that its column can hold.
struct FittedDecimal {
  enum class Kind { kFinite, kNan, kInfinity, kMinusInfinity };

  Kind kind = Kind::kFinite;
  Decimal number;
  // It was written with so many digits after the point, as far as the column keeps them.
  int64_t scale = 0;
};
absl::StatusOr<FittedDecimal> ToDecimal(const Value& value, DecimalLimits limits,
                                        const ValueRules& rules);

// These are in convert_times.cc.

// What a column of dates or times can hold. Years are counted as ISO 8601 does.
struct TimeLimits {
  int64_t first_year = 1;
  int64_t last_year = 9999;
  int32_t places = 9;  // It keeps so many digits of a second.
  bool has_zone = false;
};
struct TimeOfDay {
  absl::Duration since_midnight;
  int32_t utc_offset_seconds = 0;
};

absl::StatusOr<absl::CivilDay> ToDate(const Value& value, const TimeLimits& limits,
                                      const ValueRules& rules);
// Returns the time since 1970: in UTC for a column with a zone, and else on the wall clock.
absl::StatusOr<absl::Duration> ToTimestamp(const Value& value, const TimeLimits& limits,
                                           const ValueRules& rules);
absl::StatusOr<TimeOfDay> ToTimeOfDay(const Value& value, const TimeLimits& limits,
                                      const ValueRules& rules);
// Returns a number with its unit, or nothing if the value is no number. It may be infinite.
absl::StatusOr<std::optional<absl::Duration>> ToDuration(const Value& value,
                                                         const ValueRules& rules);
// Returns what the last of so many digits of a second is worth: a millisecond for 3.
absl::Duration LastPlace(int32_t places);
// Fits a time that came from `value` to so many digits of a second.
absl::StatusOr<absl::Duration> FitToPlaces(absl::Duration time, int32_t places, const Value& value,
                                           const ValueRules& rules);

}  // namespace oncesink::table
