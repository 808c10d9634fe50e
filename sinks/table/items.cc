#include "sinks/table/items.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "sinks/table/row_mapper.h"

namespace oncesink::table {

absl::StatusOr<std::optional<absl::Span<const Value>>> ItemsOf(const TableConfig& config,
                                                               const Record& record) {
  const Selector& each = *config.each;
  Selector::Scratch scratch;
  const bool is_of_deleted_row = record.is_tombstone() && each.root() == Selector::Root::kValue;
  const Value array =
      is_of_deleted_row ? each.PickFrom(record.deleted_row()) : each.Pick(record, scratch);
  if (array.is_absent()) RETURN_IF_ERROR(each.CheckReach(record));
  // A delete's null may only mean that the source did not log it.
  if (array.is_absent() || (array.is_nullish() && record.is_tombstone())) return std::nullopt;
  if (!array.is_nullish() && array.kind() != Value::Kind::kArray) {
    const bool is_json = LooksLikeDocument(array) || array.text() == "[]";
    return BadData(each.text(), " is ", Describe(array), ", not an array",
                   is_json ? "; to read the JSON that it holds, add it to format.json_fields" : "");
  }
  if (array.children().size() > kMaxItemsPerRecord)
    return BadData(each.text(), " has more than ", kMaxItemsPerRecord, " items");
  return array.children();
}

absl::Status ForEachItem(const TableConfig& config, const Record& record,
                         absl::Span<const Value> items, absl::Span<const Value> parent_key,
                         absl::FunctionRef<absl::Status(const Record&)> visit) {
  ItemContext context = {record.is_tombstone() ? record.deleted_row() : record.value, parent_key};
  Record own = record;
  own.item = &context;
  own.is_verbatim = false;
  for (const Value& item : items) {
    own.value = item;
    const absl::Status status =
        item.is_nullish() ? BadData("an item must not be null") : visit(own);
    if (!status.ok())
      return At(absl::StrCat(config.each->text(), "[", context.position, "]"), status);
    ++context.position;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<size_t>> ParentColumnsOf(const Mapping& parent,
                                                    const TableConfig& child) {
  std::vector<size_t> columns;
  for (const auto& [own, name] : child.parent) {
    const std::vector<size_t> candidates = parent.Candidates(name);
    if (candidates.size() == 1) columns.push_back(candidates[0]);
  }
  if (columns.size() == child.parent.size() && std::ranges::is_permutation(columns, parent.key))
    return columns;
  const auto name = [&](std::string* out, size_t i) { *out += parent.schema.columns[i].name; };
  return BadData("`parent` in sink.children must map a column of the child to each key column of ",
                 parent.schema.name.shown(),
                 ", and to no other: ", absl::StrJoin(parent.key, ", ", name));
}

RowRecords::RowRecords(const TableConfig& config, absl::Span<const Record* const> records) {
  for (const Record* record : records) {
    if (config.each) {
      AddItems(config, *record, {});
    } else {
      all_.push_back(record);
    }
  }
}

RowRecords::RowRecords(const Mapping& parent, const SinkContext& context, const TableConfig& child,
                       absl::Span<const Record* const> records) {
  const absl::StatusOr<std::vector<size_t>> columns = ParentColumnsOf(parent, child);
  if (!columns.ok()) return;
  MisleadingKeys unused;
  RowMapper mapper(parent, context, unused, nullptr);
  for (const Record* record : records) {
    if (record->is_tombstone() || !mapper.Map(*record).ok()) continue;
    const absl::Span<Value> key = arena_.Make<Value>(columns->size());
    for (size_t i = 0; i < key.size(); ++i) {
      // A bare key that is all digits has made a text column in the parent.
      const Value& value = mapper.values()[(*columns)[i]];
      const bool is_text = parent.schema.columns[(*columns)[i]].kind == ColumnKind::kText;
      key[i] = is_text ? Value::String("") : value;
      // Its digits may lie in the mapper, and only its type matters.
      if (key[i].kind() == Value::Kind::kNumber)
        key[i] = Value::Number("0", value.unit()).As(value.type());
    }
    AddItems(child, *record, key);
  }
}

void RowRecords::AddItems(const TableConfig& config, const Record& record,
                          absl::Span<const Value> parent_key) {
  const absl::Span<const Value> items =
      ItemsOf(config, record).value_or(std::nullopt).value_or(absl::Span<const Value>());
  ForEachItem(config, record, items, parent_key, [&](const Record& item) {
    Record& kept = arena_.CopyAll<Record>({item})[0];
    kept.item = arena_.CopyAll<ItemContext>({*item.item}).data();
    all_.push_back(&kept);
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace oncesink::table
