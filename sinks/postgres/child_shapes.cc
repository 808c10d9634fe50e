#include "sinks/postgres/child_shapes.h"

#include <algorithm>

#include "sinks/postgres/family.h"
#include "sinks/postgres/table_sql.h"

namespace oncesink::postgres_sink {

ChildShapes::ChildShapes(const Binding& parent, const Child& child, size_t place)
    : parent_(parent),
      child_(child),
      binding_(*child.definition->table),
      place_(place),
      link_columns_(child.link_columns) {
  std::ranges::sort(link_columns_);
}

const Shape& ChildShapes::ForClearing(Gate gate) {
  const auto [entry, is_new] = shapes_.try_emplace({nullptr, gate});
  Shape& shape = entry->second;
  if (!is_new) return shape;
  shape = Begin(link_columns_, gate);
  shape.child.clears = true;
  const TableSql sql(binding_, link_columns_);
  absl::SubstituteAndAppend(&shape.sql, "DELETE FROM $0 USING s WHERE $1 AND $2", sql.table(),
                            sql.MatchIn(link_columns_), ConditionFor(gate));
  return shape;
}

const Shape& ChildShapes::ForAdding(const Shape& plain, absl::Span<const Cells::Cell> cells,
                                    Gate gate) {
  const auto [entry, is_new] = shapes_.try_emplace({&plain, gate});
  Shape& shape = entry->second;
  if (!is_new) return shape;
  std::vector<uint32_t> columns(cells.size());
  std::ranges::transform(cells, columns.begin(), &Cells::Cell::column);
  shape = Begin(columns, gate);
  shape.copy = plain.copy;
  shape.child.has_sequence = std::ranges::any_of(binding_.table.columns, &Column::uses_sequence);
  shape.child.taken_sql = TakenSql(columns, shape.sql);
  absl::StrAppend(&shape.sql, TableSql(binding_, columns).Insert(), " WHERE ", ConditionFor(gate));
  return shape;
}

// Returns a shape whose SQL so far only names its parameters.
Shape ChildShapes::Begin(const std::vector<uint32_t>& columns, Gate gate) const {
  Shape shape = {.child = {.place = place_, .is_empty_for_new_parent = child_.has_foreign_key}};
  std::vector<uint32_t>& of_parent = shape.child.parent_columns;
  if (gate != Gate()) of_parent.assign(parent_.key.begin(), parent_.key.end());
  if (gate.has_version) of_parent.push_back(static_cast<uint32_t>(*parent_.version));
  for (const uint32_t column : columns) shape.array_types.push_back(binding_.ArrayTypeOf(column));
  for (const uint32_t column : of_parent) shape.array_types.push_back(parent_.ArrayTypeOf(column));
  shape.sql = TableSql(binding_, columns).SourceWith(parent_, of_parent);
  return shape;
}

// A write that went through has left its own version, so this holds before and after it alike.
std::string ChildShapes::ConditionFor(Gate gate) const {
  if (gate == Gate()) return "true";
  const auto compare = [&](size_t column, std::string_view sign) {
    return absl::StrCat("p.", postgres::QuoteName(parent_.table.columns[column].name), sign, "s.",
                        TableSql::ParentName(column));
  };
  const std::string row = absl::StrCat(
      "EXISTS (SELECT FROM ", InSql(parent_.table.name), " p WHERE ",
      absl::StrJoin(parent_.key, " AND ",
                    [&](std::string* out, size_t column) { *out += compare(column, " = "); }));
  if (!gate.has_version) return row + ")";
  const std::string is_newer = compare(*parent_.version, " > ");
  return gate.needs_row ? absl::StrCat(row, " AND (", is_newer, ") IS NOT TRUE)")
                        : absl::StrCat("NOT ", row, " AND ", is_newer, ")");
}

std::string ChildShapes::TakenSql(const std::vector<uint32_t>& columns,
                                  const std::string& source) const {
  const TableSql sql(binding_, columns);
  const auto is_given = [&](size_t column) { return std::ranges::contains(columns, column); };
  std::vector<std::string> conflicts;
  for (const table::UniqueIndex* index : IndexesAcrossParents(child_)) {
    if (!index->finds_rows || !std::ranges::all_of(index->columns, is_given)) continue;
    conflicts.push_back(absl::Substitute("EXISTS (SELECT FROM $0, s WHERE $1 AND ($2) IS NOT TRUE)",
                                         sql.table(), sql.MatchIn(index->columns),
                                         sql.MatchIn(link_columns_)));
  }
  if (conflicts.empty()) return "";
  // Plain SQL has no other way to fail.
  return absl::StrCat(source, "SELECT 1 / (NOT (", absl::StrJoin(conflicts, " OR "), "))::int");
}

}  // namespace oncesink::postgres_sink
