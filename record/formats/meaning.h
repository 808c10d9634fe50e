// What a schema says that a number, a string or some bytes stand for. Every format goes through
// this, so that a decimal or a time looks the same to selectors and sinks wherever it came from.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/arena.h"
#include "base/status.h"
#include "record/json.h"
#include "record/value.h"

namespace oncesink {

// How much of a field's path an error names.
inline constexpr int kMostNamedLevels = 8;

// The logical type of a field, and how it is written.
struct Meaning {
  DeclaredType type = DeclaredType::kNone;
  TimeUnit unit = TimeUnit::kNone;  // Of a date, time or interval that is written as a number.
  int32_t size = 0;                 // A decimal's scale, or the number of bits.

  bool has_infinities = false;
  bool is_unsigned = false;  // Its 64 bits are written as a signed number.

  // Looks up one of Kafka Connect's or Debezium's names, with its parameters. `plain` is the type
  // that it is written as, and the result for any other name.
  static Meaning OfConnectName(std::string_view name, const Value& parameters, DeclaredType plain);
};

// Makes values in an arena, in which the bytes that it is given must lie. Failures are bad data.
class ValueMaker {
 public:
  ValueMaker(Arena& arena, JsonParser& json) : arena_(arena), json_(json) {}

  Value Integer(int64_t number, const Meaning& meaning);
  Value Unsigned(uint64_t number);
  Value Float(float number);
  Value Double(double number);
  absl::StatusOr<Value> String(std::string_view text, const Meaning& meaning);
  absl::StatusOr<Value> Bytes(std::string_view bytes, const Meaning& meaning);
  // Reads a decimal that carries its own scale: an object with "scale", and "value" as bytes.
  absl::StatusOr<Value> ScaledDecimal(const Value& object);

  // These two take seconds and nanoseconds of the same sign, or for a moment positive nanoseconds.
  Value Moment(int64_t seconds, int64_t nanos, DeclaredType type);
  Value Interval(int64_t months, int64_t days, int64_t seconds, int64_t nanos);
  Value Date(int64_t year, int month, int day);
  Value TimeOfDay(int64_t seconds, int64_t nanos);

  // Counts against the limits of a record, which a schema can multiply.
  absl::Status Spend(size_t bytes, int depth, size_t values = 1) {
    bytes_ += bytes;
    values_ += values;
    return values_ <= kMaxValuesPerRecord && bytes_ <= kMaxRecordBytes && depth <= kMaxNesting
               ? absl::OkStatus()
               : Overspent(depth);
  }
  Arena& arena() { return arena_; }
  JsonParser& json() { return json_; }

 private:
  Value Counted(int64_t number, const Meaning& meaning);
  absl::StatusOr<Value> Decimal(std::string_view bytes, int64_t scale);
  Value Text(std::string_view text, DeclaredType type) {
    return Value::String(arena_.Copy(text)).As(type);
  }
  absl::Status Overspent(int depth) const;

  Arena& arena_;
  JsonParser& json_;
  size_t values_ = 0;
  size_t bytes_ = 0;
};

}  // namespace oncesink
