// What a value means, as against how it is spelled. Its text alone would often be taken for
// something else: the bits 101 for a hundred and one, or a UUID for base64.

#include "absl/strings/numbers.h"
#include "record/decimal.h"
#include "sinks/table/convert.h"

namespace oncesink::table {
namespace {

// Kinds of column, as bits of a set. Text, JSON and enums take any value, and are none of these.
enum Family : uint16_t {
  kAnything = 0,
  kBooleans = 1 << 0,
  kNumbers = 1 << 1,
  kUuids = 1 << 2,
  kBytes = 1 << 3,
  kBitStrings = 1 << 4,
  kMoments = 1 << 5,
  kTimes = 1 << 6,
  kIntervals = 1 << 7,
  kAddresses = 1 << 8,
  kOthers = 1 << 9,
};

Family FamilyOf(ColumnKind kind) {
  switch (kind) {
    case ColumnKind::kText:
    case ColumnKind::kJson:
      return kAnything;
    case ColumnKind::kBoolean:
      return kBooleans;
    case ColumnKind::kInteger:
    case ColumnKind::kFloat:
    case ColumnKind::kDecimal:
    case ColumnKind::kOtherNumber:
      return kNumbers;
    case ColumnKind::kUuid:
      return kUuids;
    case ColumnKind::kBytes:
      return kBytes;
    case ColumnKind::kBits:
      return kBitStrings;
    case ColumnKind::kDate:
    case ColumnKind::kTimestamp:
      return kMoments;
    case ColumnKind::kTimeOfDay:
      return kTimes;
    case ColumnKind::kInterval:
      return kIntervals;
    case ColumnKind::kAddress:
      return kAddresses;
    case ColumnKind::kMap:
    case ColumnKind::kArray:
    case ColumnKind::kOther:
      return kOthers;
  }
  std::unreachable();
}

struct Meaning {
  std::string_view name;
  int families = ~0;  // That may take it, if its spelling suits them too.
};

Meaning MeaningOf(const Value& value) {
  constexpr int kForNumbers =
      kBooleans | kNumbers | kBitStrings | kMoments | kTimes | kIntervals | kOthers;
  switch (value.type()) {
    case DeclaredType::kInt16:
    case DeclaredType::kInt32:
    case DeclaredType::kInt64:
    case DeclaredType::kFloat:
    case DeclaredType::kDouble:
    case DeclaredType::kDecimal:
      return {"a number", kForNumbers};
    case DeclaredType::kUuid:
      return {"a UUID", kUuids | kBytes | kOthers};
    case DeclaredType::kBits:
      return {"a string of bits", kBooleans | kNumbers | kBitStrings};
    case DeclaredType::kDate:
      return {"a date", kMoments | kOthers};
    case DeclaredType::kTime:
      return {"a time of day", kTimes | kIntervals | kOthers};
    case DeclaredType::kZonedTime:
      return {"a time of day with a zone", kTimes | kOthers};
    case DeclaredType::kTimestamp:
    case DeclaredType::kInstant:
      return {"a timestamp", kMoments | kOthers};
    case DeclaredType::kInterval:
      return {"an interval", kIntervals | kOthers};
    case DeclaredType::kJsonText:
    case DeclaredType::kJson:
      return {"a JSON document", ~(kBytes | kBitStrings | kAddresses)};
    default:
      break;
  }
  if (value.unit() != TimeUnit::kNone) return {"a timestamp", kNumbers | kMoments | kOthers};
  // A key of 32 hexadecimal digits may have no letter.
  if (value.kind() == Value::Kind::kNumber) return {"a number", kForNumbers | kUuids};
  if (value.kind() == Value::Kind::kBytes) return {"bytes", ~kBitStrings};
  return {};
}

absl::StatusOr<Value> NumberOfBits(std::string_view bits, std::string& storage) {
  // The first byte is the sign's.
  std::string bytes(bits.size() / 8 + 1, '\0');
  for (size_t i = 0; i < bits.size(); ++i) {
    if (bits[bits.size() - 1 - i] == '1')
      bytes[bytes.size() - 1 - i / 8] |= static_cast<char>(1 << (i % 8));
  }
  if (bytes.size() > kMaxDecimalBytes || bits.find_first_not_of("01") != std::string_view::npos)
    return BadData("these bits are out of range for a number");
  storage = *FromUnscaledBytes(bytes, 0);
  return Value::Number(storage);
}

// MongoDB's extended JSON writes a typed value as an object with one field, such as $numberLong.
Value WithoutWrapper(const Value& value, std::string& storage) {
  if (value.kind() != Value::Kind::kObject || value.children().size() != 1) return value;
  const Value& inner = value.children()[0];
  const std::string_view name = inner.name();
  if (name == "$oid" || name == "$symbol") return inner;
  if (name == "$uuid") return inner.As(DeclaredType::kUuid);
  if (name == "$numberLong" || name == "$numberInt" || name == "$numberDouble" ||
      name == "$numberDecimal")
    return (IsJsonNumber(inner.text()) ? Value::Number(inner.text()) : inner)
        .As(DeclaredType::kDecimal);
  if (name != "$date") return value;
  const Value moment = WithoutWrapper(inner, storage);
  int64_t millis = 0;
  if (!absl::SimpleAtoi(moment.text(), &millis)) return moment.As(DeclaredType::kInstant);
  storage =
      absl::FormatTime("%E4Y-%m-%dT%H:%M:%E3SZ", absl::FromUnixMillis(millis), absl::UTCTimeZone());
  return Value::String(storage).As(DeclaredType::kInstant);
}

}  // namespace

absl::StatusOr<Value> Interpret(const Value& sent, ColumnKind kind, const ValueRules& rules,
                                std::string& storage) {
  const bool unwraps =
      rules.is_from_debezium && kind != ColumnKind::kJson && kind != ColumnKind::kMap;
  const Value value = unwraps ? WithoutWrapper(sent, storage) : sent;
  const Family family = FamilyOf(kind);
  if (family == kAnything) return value;
  if (const Meaning meaning = MeaningOf(value); (meaning.families & family) == 0)
    return BadData(Describe(value), " is ", meaning.name, ", which this type does not hold");
  if (value.type() == DeclaredType::kBits && family == kNumbers)
    return NumberOfBits(value.text(), storage);
  if (family == kBitStrings && value.kind() == Value::Kind::kNumber && value.text() != "0" &&
      value.text() != "1") {
    return BadData(Describe(value),
                   " is ambiguous: it could be a number, or its digits could be bits; send bits as "
                   "a string");
  }
  return value;
}

}  // namespace oncesink::table
