#include "sinks/lake/row_builder.h"

#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "sinks/lake/cell.h"
#include "sinks/table/key_finder.h"

namespace oncesink::lake {

absl::Status AtColumn(const Field& column, const absl::Status& status) {
  if (status.ok()) return status;
  return At(absl::StrCat("column ", column.name, " (", TypeText(column), ")"), status);
}

void RowBuilder::AppendNothing(const Field& field, Levels levels) {
  if (field.is_leaf()) {
    next_->definitions.push_back(levels.definition);
    if (levels.lists > 0) next_->repetitions.push_back(levels.repetition);
    ++next_;
  } else if (field.leaves() > 0) {
    if (field.is_repeated()) ++levels.lists;
    for (const Field& part : field.parts) AppendNothing(part, levels);
  }
}

absl::Status RowBuilder::AppendField(const Field& field, const Value& value, Levels levels) {
  if (value.is_nullish()) {
    if (field.is_required)
      return BadData("it is required, and ", value.is_absent() ? "has no value" : "is null");
    AppendNothing(field, levels);
    return absl::OkStatus();
  }
  if (!field.is_required) ++levels.definition;
  if (field.is_leaf()) {
    const size_t start = next_->values.size();
    RETURN_IF_ERROR(AppendCell(field, value, *rules_, next_->values));
    if (field.width() == 0) next_->sizes.push_back(next_->values.size() - start);
    AppendNothing(field, levels);
    return absl::OkStatus();
  }
  if (field.leaves() == 0) return BadData("Parquet cannot hold a struct that has no fields");
  return field.is_repeated() ? AppendItems(field, value, levels)
                             : AppendStruct(field, value, levels);
}

absl::Status RowBuilder::AppendStruct(const Field& field, const Value& value, Levels levels) {
  if (value.kind() != Value::Kind::kObject)
    return BadData(Describe(value), " is not an object",
                   LooksLikeDocument(value) ? "; to parse it, set format.json_fields" : "");
  size_t exact = 0;
  for (const Field& part : field.parts) {
    const Value member = table::FieldLike(value, part.name);
    if (!member.is_absent() && member.name() == part.name) ++exact;
    if (absl::Status status = AppendField(part, member, levels); !status.ok())
      return At(part.name, status);
  }
  if (exact == value.children().size() || on_unknown_ == nullptr) return absl::OkStatus();
  for (const Value& member : value.children()) {
    const auto takes_it = [&](const Field& part) {
      return absl::EqualsIgnoreCase(part.name, member.name()) &&
             table::FieldLike(value, part.name).name() == member.name();
    };
    if (std::ranges::none_of(field.parts, takes_it)) RETURN_IF_ERROR(on_unknown_(field, member));
  }
  return absl::OkStatus();
}

// An array has a map's entries as pairs, or as objects with a key and a value.
absl::Status RowBuilder::AppendEntry(const Field& map, const Value& entry, bool is_by_name,
                                     Levels levels) {
  std::pair<Value, Value> pair = {Value::String(entry.name()), entry};
  if (!is_by_name) {
    if (entry.children().size() != 2) return BadData(Describe(entry), " is not a key and a value");
    pair = entry.kind() == Value::Kind::kArray
               ? std::pair(entry.Item(0), entry.Item(1))
               : std::pair(entry.Field("key"), entry.Field("value"));
    if (pair.second.is_absent()) return BadData(Describe(entry), " is not a key and a value");
  }
  RETURN_IF_ERROR(At("its key", AppendField(map.parts[0], pair.first, levels)));
  return AppendField(map.parts[1], pair.second, levels);
}

absl::Status RowBuilder::AppendItems(const Field& field, const Value& value, Levels levels) {
  const bool is_map = field.kind == Field::Kind::kMap;
  const bool is_by_name = is_map && value.kind() == Value::Kind::kObject;
  if (!is_by_name && value.kind() != Value::Kind::kArray)
    return BadData(Describe(value), is_map ? " is not an object" : " is not an array",
                   LooksLikeDocument(value) ? "; to parse it, set format.json_fields" : "");
  if (value.children().empty()) AppendNothing(field, levels);
  ++levels.definition;
  ++levels.lists;
  Column* const first = next_;
  absl::flat_hash_set<std::string> keys;
  for (size_t i = 0; i < value.children().size(); ++i) {
    const Value& item = value.children()[i];
    const size_t key_start = first->values.size();
    next_ = first;
    absl::Status status = is_map ? AppendEntry(field, item, is_by_name, levels)
                                 : AppendField(field.parts[0], item, levels);
    if (status.ok() && is_map && field.parts[0].is_leaf() &&
        !keys.insert(first->values.substr(key_start)).second)
      status = BadData("the map has that key twice");
    if (!status.ok())
      return At(is_by_name ? Quoted(item.name()) : absl::StrCat("item ", i), status);
    levels.repetition = levels.lists;
  }
  return absl::OkStatus();
}

absl::Status RowBuilder::Append(absl::Span<const Value> values,
                                absl::Span<const table::ValueRules> rules, Rows& rows) {
  static const table::ValueRules kDefaultRules;
  rows.columns.resize(marks_.size());
  for (size_t i = 0; i < marks_.size(); ++i) {
    const Column& column = rows.columns[i];
    marks_[i] = {column.definitions.size(), column.values.size(), column.sizes.size()};
  }
  next_ = rows.columns.data();
  for (size_t i = 0; i < values.size(); ++i) {
    const Field& field = schema_.parts[i];
    rules_ = rules.empty() ? &kDefaultRules : &rules[i];
    const absl::Status status = AppendField(field, values[i], {});
    if (status.ok()) continue;
    for (auto [column, mark] : std::views::zip(rows.columns, marks_)) {
      column.definitions.resize(mark.levels);
      column.repetitions.resize(std::min(mark.levels, column.repetitions.size()));
      column.values.resize(mark.bytes);
      column.sizes.resize(mark.sizes);
    }
    return AtColumn(field, status);
  }
  ++rows.count;
  return absl::OkStatus();
}

}  // namespace oncesink::lake
