#include "sinks/clickhouse/type.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/civil.h"
#include "sinks/clickhouse/sql.h"

namespace oncesink::clickhouse_sink {
namespace {

constexpr int kDeepestType = 32;

// Anything else gives -1.
int32_t SmallNumber(std::string_view text) {
  int32_t number = 0;
  return absl::SimpleAtoi(text, &number) ? number : -1;
}

DataType ContainerOf(DataType::Kind kind, std::string_view name, std::vector<DataType> parts) {
  DataType type = {.kind = kind, .streams = kind == DataType::Kind::kTuple ? 0U : 1U};
  std::vector<std::string> texts;
  for (const DataType& part : parts) {
    if (part.kind == DataType::Kind::kUnknown) return {};
    type.streams += part.streams;
    type.json_streams += part.json_streams;
    texts.push_back(part.name.empty() ? part.text : QuoteName(part.name) + " " + part.text);
  }
  type.text = absl::StrCat(name, "(", absl::StrJoin(texts, ", "), ")");
  type.parts = std::move(parts);
  return type;
}

DataType EnumOf(size_t width, absl::Span<const std::string_view> arguments) {
  DataType type = {.kind = DataType::Kind::kEnum, .width = width, .is_signed = true};
  for (std::string_view argument : arguments) {
    const std::string label = ConsumeWord(argument);
    if (!absl::SimpleAtoi(absl::StripPrefix(argument, " = "), &type.labels[label])) return {};
  }
  return type;
}

DataType DateTimeOf(bool is_wide, absl::Span<const std::string_view> arguments) {
  DataType type = {.kind = DataType::Kind::kDateTime,
                   .width = is_wide ? 8U : 4U,
                   .is_signed = is_wide,
                   .places = is_wide ? SmallNumber(arguments.front()) : 0};
  if (std::string_view last = arguments.back(); last.starts_with('\'')) {
    if (const absl::StatusOr<absl::TimeZone> zone = ParseZone(ConsumeWord(last)); zone.ok())
      type.zone = *zone;
  }
  return type.places >= 0 && type.places <= 9 ? type : DataType();
}

DataType DecimalOf(int32_t digits, int32_t places) {
  if (digits < 1 || digits > 76 || places < 0 || places > digits) return {};
  size_t width = 4;
  for (const int32_t most : {9, 18, 38}) width *= digits > most ? 2 : 1;
  return {.kind = DataType::Kind::kDecimal,
          .width = width,
          .is_signed = true,
          .digits = digits,
          .places = places};
}

DataType ScalarOf(std::string_view name, absl::Span<const std::string_view> arguments) {
  using enum DataType::Kind;
  if (name == "String") return {kString};

  if (name == "Bool") return {.kind = kBool, .width = 1};
  if (name == "UUID") return {.kind = kUuid, .width = 16};
  if (name == "IPv4" || name == "IPv6")
    return {.kind = kAddress, .width = name == "IPv4" ? 4U : 16U};
  if (name == "Date") return {.kind = kDate, .width = 2};
  if (name == "Date32") return {.kind = kDate, .width = 4, .is_signed = true};
  if (name == "DateTime" || name == "DateTime64") return DateTimeOf(name != "DateTime", arguments);
  if (name == "Float32" || name == "Float64")
    return {.kind = kFloat, .width = name == "Float32" ? 4U : 8U};
  if (name == "Enum8" || name == "Enum16") return EnumOf(name == "Enum8" ? 1 : 2, arguments);
  if (name == "Decimal")
    return DecimalOf(SmallNumber(arguments.front()), SmallNumber(arguments.back()));
  if (const int32_t size = SmallNumber(arguments.front()); name == "FixedString" && size > 0)
    return {.kind = kFixedString, .width = static_cast<size_t>(size)};
  const bool is_signed = !absl::ConsumePrefix(&name, "U");
  const int32_t bits = absl::ConsumePrefix(&name, "Int") ? SmallNumber(name) : -1;
  if (!std::ranges::contains(std::array{8, 16, 32, 64, 128, 256}, bits)) return {};
  return {.kind = kInteger, .width = static_cast<size_t>(bits / 8), .is_signed = is_signed};
}

DataType ParseType(std::string_view text, int depth) {
  using enum DataType::Kind;
  if (depth > kDeepestType) return {};
  std::string_view rest = text;
  const std::string name = ConsumeWord(rest);
  if (!rest.empty() && !(absl::ConsumePrefix(&rest, "(") && absl::ConsumeSuffix(&rest, ")")))
    return {};
  const std::vector<std::string_view> arguments = SplitArguments(rest);
  const auto part = [&](std::string_view argument) { return ParseType(argument, depth + 1); };
  if (name == "LowCardinality" || name == "SimpleAggregateFunction") return part(arguments.back());
  if (name == "Nullable") return DataType::NullableOf(part(rest));
  if (name == "Array") return ContainerOf(kArray, name, {part(rest)});
  if (name == "JSON") {
    DataType json = {.kind = kJson, .text = std::string(text), .json_streams = 1};
    for (std::string_view argument : arguments) {
      std::string path = ConsumeWord(argument);
      while (absl::ConsumePrefix(&argument, ".")) path += "." + ConsumeWord(argument);
      if (path == "SKIP" || !absl::ConsumePrefix(&argument, " ")) continue;
      json.typed_paths.push_back(part(argument));
      json.typed_paths.back().name = std::move(path);
    }
    return json;
  }
  if (name == "Nested")
    return ContainerOf(kArray, "Array", {part(absl::StrCat("Tuple(", rest, ")"))});
  if (name != "Tuple" && name != "Map") {
    DataType type = ScalarOf(name, arguments);
    type.text = text;
    return type;
  }

  std::vector<DataType> parts;
  for (const std::string_view argument : arguments) {
    std::string_view after = argument;
    std::string first = ConsumeWord(after);
    const bool is_named = absl::ConsumePrefix(&after, " ");
    parts.push_back(part(is_named ? after : argument));
    if (is_named) parts.back().name = std::move(first);
  }
  DataType tuple = ContainerOf(kTuple, name, std::move(parts));
  if (name == "Tuple") return tuple;
  if (tuple.parts.size() != 2) return {};
  DataType map = ContainerOf(kMap, name, {tuple});
  map.text = tuple.text;
  return map;
}

}  // namespace

DataType DataType::Parse(std::string_view text) { return ParseType(text, 0); }

DataType DataType::NullableOf(DataType inner) {
  return ContainerOf(Kind::kNullable, "Nullable", {std::move(inner)});
}

table::ColumnKind DataType::column_kind() const {
  using To = table::ColumnKind;
  switch (kind) {
    case Kind::kBool:
      return To::kBoolean;
    case Kind::kInteger:
      return To::kInteger;
    case Kind::kFloat:
      return To::kFloat;
    case Kind::kDecimal:
      return To::kDecimal;
    case Kind::kString:
    case Kind::kFixedString:
    case Kind::kEnum:
      return To::kText;
    case Kind::kUuid:
      return To::kUuid;
    case Kind::kDate:
      return To::kDate;
    case Kind::kDateTime:
      return To::kTimestamp;
    case Kind::kAddress:
      return To::kAddress;
    case Kind::kJson:
      return To::kJson;
    case Kind::kNullable:
      return parts[0].column_kind();
    case Kind::kArray:
      return To::kArray;
    case Kind::kMap:
      return To::kMap;
    case Kind::kTuple:
    case Kind::kUnknown:
      return To::kOther;
  }
  std::unreachable();
}

table::ColumnKind DataType::item_kind() const {
  return kind == Kind::kArray ? parts[0].item_kind() : column_kind();
}

}  // namespace oncesink::clickhouse_sink
