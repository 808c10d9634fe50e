#include "sinks/postgres/items_target.h"

#include "record/json.h"
#include "sinks/table/items.h"

namespace oncesink::postgres_sink {

absl::Status BuildItems(TableTarget& target, const TableConfig& config, const Record& record,
                        absl::Span<const Value> items, absl::Span<const Value> parent_key,
                        const Row& whole, Cells& cells, std::vector<Row>& parts) {
  // Each item's row may repeat the record's other fields.
  constexpr size_t kMostBytes = 2 * kMaxRecordBytes;
  const size_t first_byte = cells.bytes_used();
  return table::ForEachItem(config, record, items, parent_key, [&](const Record& item) {
    if (cells.bytes_used() - first_byte > kMostBytes)
      return BadData("the items' rows take more than ", kMostBytes >> 20, " MiB");
    parts.push_back({.index = whole.index,
                     .target = &target,
                     .parents_first_cell = whole.first_cell,
                     .is_joint = true});
    return target.Build(item, parts.back(), cells);
  });
}

absl::Status PreviewItems(TableTarget& target, const TableConfig& config, const Record& record,
                          absl::Span<const Value> items, absl::Span<const Value> parent_key,
                          std::string& text) {
  return table::ForEachItem(config, record, items, parent_key,
                            [&](const Record& item) -> absl::Status {
                              ASSIGN_OR_RETURN(const std::string line, target.Preview(item));
                              absl::StrAppend(&text, text.empty() ? "" : "\n", line);
                              return absl::OkStatus();
                            });
}

absl::StatusOr<absl::Span<const Value>> ItemsTarget::RequireItems(const Record& record) const {
  ASSIGN_OR_RETURN(const auto items, table::ItemsOf(config_, record));
  if (items) return *items;
  if (!record.is_tombstone()) return BadData("sink.each: ", config_.each->text(), " is absent");
  return BadData("a tombstone has no ", config_.each->text(),
                 " to find its rows by; set sink.on_tombstone to ignore, or use sink.children");
}

bool ItemsTarget::Ignores(const Record& record) const {
  if (table_.Ignores(record)) return true;
  const absl::StatusOr<absl::Span<const Value>> items = RequireItems(record);
  return items.ok() && items->empty();
}

absl::Status ItemsTarget::Build(const Record& record, Row& row, Cells& cells) {
  ASSIGN_OR_RETURN(const absl::Span<const Value> items, RequireItems(record));
  parts_.clear();
  RETURN_IF_ERROR(BuildItems(table_, config_, record, items, {}, row, cells, parts_));
  row.shape = parts_.front().shape;
  row.is_group = row.is_joint = true;
  row.parts = cells.Keep(parts_);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ItemsTarget::Preview(const Record& record) {
  std::string text;
  if (Ignores(record)) return text;
  ASSIGN_OR_RETURN(const absl::Span<const Value> items, RequireItems(record));
  RETURN_IF_ERROR(PreviewItems(table_, config_, record, items, {}, text));
  return text;
}

}  // namespace oncesink::postgres_sink
