#include "sinks/lake/rows.h"

namespace oncesink::lake {
namespace {

void GatherLeaves(const Field& parent, const Leaf& above, std::vector<Leaf>& leaves) {
  for (const Field& field : parent.parts) {
    if (field.leaves() == 0) continue;
    Leaf own = above;
    own.field = &field;
    own.path.push_back(field.name);
    if (!field.is_required) ++own.definition;
    if (field.is_repeated()) ++own.definition;
    own.is_repeated |= field.is_repeated();
    GatherLeaves(field, own, leaves);
    if (field.is_leaf()) leaves.push_back(std::move(own));
  }
}

Column WithoutRows(const Column& column, const Leaf& leaf, const std::vector<bool>& marks) {
  Column kept;
  CellCursor cells(*leaf.field, column);
  size_t rows_begun = 0;
  for (size_t i = 0; i < column.definitions.size(); ++i) {
    if (!leaf.is_repeated || column.repetitions[i] == 0) ++rows_begun;
    const bool has_value = column.definitions[i] == leaf.definition;
    const std::string_view cell = has_value ? cells.Next() : "";
    if (rows_begun <= marks.size() && marks[rows_begun - 1]) continue;
    kept.definitions.push_back(column.definitions[i]);
    if (leaf.is_repeated) kept.repetitions.push_back(column.repetitions[i]);
    if (has_value && leaf.field->width() == 0) kept.sizes.push_back(cell.size());
    kept.values += cell;
  }
  return kept;
}

}  // namespace

std::vector<Leaf> LeavesOf(const Field& schema) {
  std::vector<Leaf> leaves;
  GatherLeaves(schema, {}, leaves);
  return leaves;
}

size_t Rows::bytes() const {
  // The allocator keeps a little beside each of a column's four blocks.
  size_t total = columns.size() * (sizeof(Column) + 64);
  for (const Column& column : columns) {
    total += column.values.capacity() + sizeof(uint32_t) * column.sizes.capacity() +
             sizeof(int16_t) * (column.definitions.capacity() + column.repetitions.capacity());
  }
  return total;
}

size_t Rows::bytes_used() const {
  size_t total = 0;
  for (const Column& column : columns) {
    total += column.values.size() + sizeof(uint32_t) * column.sizes.size() +
             sizeof(int16_t) * (column.definitions.size() + column.repetitions.size());
  }
  return total;
}

void Rows::Reserve(size_t rows) {
  const auto reserve = [&](auto& items) { items.reserve(items.size() * rows / count); };
  for (auto& [definitions, repetitions, values, sizes] : columns) {
    reserve(definitions);
    reserve(repetitions);
    reserve(values);
    reserve(sizes);
  }
}

void Rows::Append(Rows&& more) {
  if (columns.empty()) {
    *this = std::move(more);
    return;
  }
  for (size_t i = 0; i < more.columns.size(); ++i) {
    columns[i].definitions.append_range(more.columns[i].definitions);
    columns[i].repetitions.append_range(more.columns[i].repetitions);
    columns[i].sizes.append_range(more.columns[i].sizes);
    columns[i].values += more.columns[i].values;
  }
  count += more.count;
}

void Rows::Remove(const std::vector<bool>& marks, const std::vector<Leaf>& leaves) {
  const auto marked = static_cast<size_t>(std::ranges::count(marks, true));
  if (marked == 0) return;
  for (size_t i = 0; i < columns.size(); ++i)
    columns[i] = WithoutRows(columns[i], leaves[i], marks);
  count -= marked;
}

}  // namespace oncesink::lake
