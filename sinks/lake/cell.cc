#include "sinks/lake/cell.h"

#include <cmath>
#include <limits>

#include "base/text.h"

namespace oncesink::lake {
namespace {

using Kind = Field::Kind;
using table::ValueRules;

constexpr int32_t kMicrosecondPlaces = 6;

template <typename Range, typename Stored>
absl::Status AppendInteger(const Value& value, std::string& out) {
  ASSIGN_OR_RETURN(const int64_t number, table::ToInteger(value, std::numeric_limits<Range>::min(),
                                                          std::numeric_limits<Range>::max()));
  AppendCellOf(static_cast<Stored>(number), out);
  return absl::OkStatus();
}

template <typename Number>
absl::Status AppendIfOk(const absl::StatusOr<Number>& number, std::string& out) {
  if (number.ok()) AppendCellOf(*number, out);
  return number.status();
}

absl::Status AppendDecimal(const Field& leaf, const Value& value, const ValueRules& rules,
                           std::string& out) {
  ASSIGN_OR_RETURN(const table::FittedDecimal fitted,
                   table::ToDecimal(value, {leaf.size - leaf.scale, leaf.scale}, rules));
  if (fitted.kind != table::FittedDecimal::Kind::kFinite) return table::OutOfRange(value);
  Int128 digits = 0;
  for (const char digit : fitted.number.digits) digits = digits * 10 + (digit - '0');
  for (int64_t i = fitted.number.exponent + leaf.scale; i > 0; --i) digits *= 10;
  AppendCellOf(fitted.number.negative ? -digits : digits, out);
  return absl::OkStatus();
}

absl::Status AppendTime(const Field& leaf, const Value& value, const ValueRules& rules,
                        std::string& out) {
  const table::TimeLimits limits = {.places = kMicrosecondPlaces,
                                    .has_zone = leaf.kind == Kind::kInstant};
  if (leaf.kind == Kind::kDate) {
    ASSIGN_OR_RETURN(const absl::CivilDay day, table::ToDate(value, limits, rules));
    AppendCellOf(static_cast<int32_t>(day - absl::CivilDay(1970, 1, 1)), out);
  } else if (leaf.kind == Kind::kTime) {
    ASSIGN_OR_RETURN(const table::TimeOfDay time, table::ToTimeOfDay(value, limits, rules));
    if (time.since_midnight >= absl::Hours(24)) return table::OutOfRange(value);
    AppendCellOf(absl::ToInt64Microseconds(time.since_midnight), out);
  } else {
    ASSIGN_OR_RETURN(const absl::Duration time, table::ToTimestamp(value, limits, rules));
    AppendCellOf(absl::ToInt64Microseconds(time), out);
  }
  return absl::OkStatus();
}

absl::Status AppendString(const Field& leaf, const Value& value, std::string& out) {
  if (value.kind() == Value::Kind::kBytes && !IsUtf8(value.text()))
    return BadData(Describe(value), " is not valid UTF-8; give it a binary column");
  const size_t start = out.size();
  if (const std::string_view document = value.json_text(); !document.empty()) {
    out += document;
  } else {
    AppendText(value, out);
  }
  if (leaf.size <= 0 ||
      std::cmp_less_equal(CountCharacters(std::string_view(out).substr(start)), leaf.size))
    return absl::OkStatus();
  out.resize(start);
  return BadData(Describe(value), " is longer than ", Counted(leaf.size, "character"));
}

absl::Status AppendBytes(const Field& leaf, const Value& value, const ValueRules& rules,
                         std::string& out) {
  std::string storage;
  ASSIGN_OR_RETURN(const std::string_view bytes, table::ToBytes(value, rules, storage));
  if (leaf.kind == Kind::kFixed && std::ssize(bytes) != leaf.size)
    return BadData(Describe(value), " is not ", Counted(leaf.size, "byte"));
  out += bytes;
  return absl::OkStatus();
}

}  // namespace

table::ColumnKind ColumnKindOf(const Field& field) {
  using enum table::ColumnKind;
  constexpr std::array kKinds = {kBoolean,   kInteger,   kInteger, kInteger, kInteger,
                                 kFloat,     kFloat,     kDecimal, kDate,    kTimeOfDay,
                                 kTimestamp, kTimestamp, kText,    kUuid,    kBytes,
                                 kBytes,     kOther,     kArray,   kMap};
  return kKinds.at(std::to_underlying(field.kind));
}

absl::Status AppendCell(const Field& leaf, const Value& sent, const ValueRules& rules,
                        std::string& out) {
  std::string storage;
  ASSIGN_OR_RETURN(const Value value, table::Interpret(sent, ColumnKindOf(leaf), rules, storage));
  switch (leaf.kind) {
    case Kind::kBoolean:
      return AppendIfOk(table::ToBoolean(value), out);
    case Kind::kInt8:
      return AppendInteger<int8_t, int32_t>(value, out);
    case Kind::kInt16:
      return AppendInteger<int16_t, int32_t>(value, out);
    case Kind::kInt32:
      return AppendInteger<int32_t, int32_t>(value, out);
    case Kind::kInt64:
      return AppendInteger<int64_t, int64_t>(value, out);
    case Kind::kFloat:
      return AppendIfOk(table::ToFloat(value, rules), out);
    case Kind::kDouble:
      return AppendIfOk(table::ToDouble(value, rules), out);
    case Kind::kDecimal:
      return AppendDecimal(leaf, value, rules, out);
    case Kind::kDate:
    case Kind::kTime:
    case Kind::kTimestamp:
    case Kind::kInstant:
      return AppendTime(leaf, value, rules, out);
    case Kind::kString:
      return AppendString(leaf, value, out);
    case Kind::kUuid:
      return AppendIfOk(table::ToUuid(value, rules), out);
    default:
      return AppendBytes(leaf, value, rules, out);
  }
}

absl::StatusOr<Value> ValueOfCell(const Field& leaf, std::string_view cell, ValueMaker& make) {
  const auto micros = [&](DeclaredType type) {
    return make.Integer(NumberIn<int64_t>(cell), {type, TimeUnit::kMicros});
  };
  switch (leaf.kind) {
    case Kind::kBoolean:
      return Value::Bool(cell[0] != 0);
    case Kind::kInt8:
    case Kind::kInt16:
    case Kind::kInt32:
      return make.Integer(NumberIn<int32_t>(cell), {DeclaredType::kInt32});
    case Kind::kInt64:
      return make.Integer(NumberIn<int64_t>(cell), {DeclaredType::kInt64});
    case Kind::kFloat:
      return make.Float(NumberIn<float>(cell));
    case Kind::kDouble:
      return make.Double(NumberIn<double>(cell));
    case Kind::kDecimal:
      return make.Bytes(BigEndianOfDecimal(cell),
                        {.type = DeclaredType::kDecimal, .size = leaf.scale});
    case Kind::kDate:
      return make.Integer(NumberIn<int32_t>(cell), {DeclaredType::kDate, TimeUnit::kDays});
    case Kind::kTime:
      return micros(DeclaredType::kTime);
    case Kind::kTimestamp:
      return micros(DeclaredType::kTimestamp);
    case Kind::kInstant:
      return micros(DeclaredType::kInstant);
    case Kind::kString:
      return Value::StringOrBytes(make.arena().Copy(cell));
    case Kind::kUuid:
      return Value::String(make.arena().Copy(UuidText(cell)));
    default:
      return Value::Bytes(make.arena().Copy(cell));
  }
}

bool IsNan(const Field& leaf, std::string_view cell) {
  if (leaf.kind == Kind::kFloat) return std::isnan(NumberIn<float>(cell));
  return leaf.kind == Kind::kDouble && std::isnan(NumberIn<double>(cell));
}

std::string BigEndianOfDecimal(std::string_view cell, size_t size) {
  const auto number = NumberIn<Int128>(cell);
  const auto fits = [&](size_t bytes) {
    const Int128 above = number >> (8 * bytes - 1);
    return above == 0 || above == -1;
  };
  if (size == 0) {
    while (!fits(++size)) continue;
  }
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
  return bytes;
}

}  // namespace oncesink::lake
