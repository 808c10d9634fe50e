#include "sinks/clickhouse/cells.h"

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "sinks/clickhouse/scalars.h"

namespace oncesink::clickhouse_sink {
namespace {

// The stream has where each array ends, counted from the block's first item.
void AppendArrayEnd(size_t items, std::string& ends) {
  const int64_t before =
      ends.empty() ? 0 : std::byteswap(LoadBigEndian<int64_t>(&ends[ends.size() - 8]));
  AppendLittleEndian(before + static_cast<int64_t>(items), 8, ends);
}

void AppendZero(const DataType& type, std::string* streams) {
  using enum DataType::Kind;
  if (type.kind == kArray || type.kind == kMap) return AppendArrayEnd(0, *streams);
  if (type.kind == kNullable) *streams++ += '\1';
  for (const DataType& part : type.parts) {
    AppendZero(part, streams);
    streams += part.streams;
  }
  if (type.kind == kString || type.kind == kJson)
    AppendSized(type.kind == kJson ? "{}" : "", *streams);
  if (type.width == 0) return;
  const auto lowest =
      std::ranges::min_element(type.labels, {}, [](auto& own) { return own.second; });
  AppendLittleEndian(lowest != type.labels.end() ? lowest->second : 0, type.width, *streams);
}

absl::Status AppendTuple(const DataType& type, const Value& value, const table::ValueRules& rules,
                         std::string* streams) {
  const bool is_by_name = value.kind() == Value::Kind::kObject && !type.parts[0].name.empty();
  if (is_by_name) {
    for (const Value& field : value.children()) {
      if (!std::ranges::contains(type.parts, field.name(), &DataType::name))
        return BadData("the tuple has no element for field ", Quoted(field.name()));
    }
  } else if (value.kind() != Value::Kind::kArray || value.children().size() != type.parts.size()) {
    return BadData(Describe(value), " is not an array of ",
                   Counted(std::ssize(type.parts), "item"));
  }
  for (size_t i = 0; i < type.parts.size(); ++i) {
    const DataType& part = type.parts[i];
    const absl::Status status =
        AppendCell(part, is_by_name ? value.Field(part.name) : value.Item(i), rules, streams);
    if (!status.ok()) return At(is_by_name ? part.name : absl::StrCat("item ", i), status);
    streams += part.streams;
  }
  return absl::OkStatus();
}

// A map is an object, or else an array of pairs.
absl::Status AppendItems(const DataType& type, const Value& value, const table::ValueRules& rules,
                         std::string* streams) {
  const bool is_map = type.kind == DataType::Kind::kMap;
  const bool is_by_name = is_map && value.kind() == Value::Kind::kObject;
  if (!is_by_name && value.kind() != Value::Kind::kArray)
    return BadData(Describe(value), is_map ? " is not an object" : " is not an array");
  AppendArrayEnd(value.children().size(), *streams);
  for (size_t i = 0; i < value.children().size(); ++i) {
    const Value& item = value.children()[i];
    const std::array pair = {Value::String(item.name()), item};
    const absl::Status status =
        AppendCell(type.parts[0], is_by_name ? Value::Array(pair) : item, rules, streams + 1);
    if (!status.ok())
      return At(is_by_name ? Quoted(item.name()) : absl::StrCat("item ", i), status);
  }
  return absl::OkStatus();
}

// A path's dots may be in one field's name, or stand between fields.
Value AtPath(const Value& object, std::string_view path) {
  for (size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
    const Value inner = object.Field(path.substr(0, dot));
    if (inner.is_absent()) continue;
    if (const Value found = AtPath(inner, path.substr(dot + 1)); !found.is_absent()) return found;
  }
  return object.Field(path);
}

// The server converts these itself, and would wrap or cut what does not fit.
absl::Status CheckTypedPaths(const DataType& type, const Value& value,
                             const table::ValueRules& rules) {
  if (!type.typed_paths.empty() && value.kind() == Value::Kind::kString)
    return BadData(
        "the text cannot be checked against the column's typed paths; name its field in "
        "format.json_fields");
  for (const DataType& path : type.typed_paths) {
    std::vector<std::string> unused(path.streams);
    RETURN_IF_ERROR(At(path.name, AppendCell(path, AtPath(value, path.name), {.round = rules.round},
                                             unused.data())));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AppendCell(const DataType& type, const Value& value, const table::ValueRules& rules,
                        std::string* streams) {
  using enum DataType::Kind;
  if (value.is_nullish()) {
    // An array or a map cannot be Nullable, so an empty one is all that ClickHouse has for null.
    if (!value.is_absent() && type.kind != kNullable && type.kind != kArray && type.kind != kMap)
      return BadData("it cannot be null; make it Nullable, or fill the field with a default step");
    AppendZero(type, streams);
    return absl::OkStatus();
  }
  switch (type.kind) {
    case kNullable:
      *streams += '\0';
      return AppendCell(type.parts[0], value, rules, streams + 1);
    case kArray:
    case kMap:
      return AppendItems(type, value, rules, streams);
    case kTuple:
      return AppendTuple(type, value, rules, streams);
    case kJson:
      RETURN_IF_ERROR(CheckTypedPaths(type, value, rules));
      [[fallthrough]];
    default:
      return AppendScalar(type, value, rules, *streams);
  }
}

void CopyCell(const DataType& type, ByteReader& in, std::string* streams) {
  using enum DataType::Kind;
  if (type.kind == kNullable) {
    if (in.Varint() != 0) return AppendZero(type, streams);
    *streams += '\0';
    CopyCell(type.parts[0], in, streams + 1);
  } else if (type.kind == kArray || type.kind == kMap) {
    const uint64_t items = in.Varint();
    for (uint64_t i = 0; i < items && in.ok(); ++i) CopyCell(type.parts[0], in, streams + 1);
    if (in.ok()) AppendArrayEnd(items, *streams);
  } else if (type.kind == kTuple) {
    for (const DataType& part : type.parts) {
      CopyCell(part, in, streams);
      streams += part.streams;
    }
  } else if (type.width > 0) {
    *streams += in.Take(type.width);
  } else {
    AppendSized(in.Sized(), *streams);
  }
}

}  // namespace oncesink::clickhouse_sink
