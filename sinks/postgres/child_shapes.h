#pragma once

#include <map>
#include <utility>
#include <vector>

#include "sinks/postgres/definition.h"
#include "sinks/postgres/row.h"

namespace oncesink::postgres_sink {

// What must be true of a parent's row for its child rows to change.
struct Gate {
  bool has_version = false;  // The row's version is no higher than the record's.
  bool needs_row = false;    // The row exists.

  friend auto operator<=>(const Gate&, const Gate&) = default;
};

// Writes the SQL that replaces one child table's rows. Shapes last until Clear.
class ChildShapes {
 public:
  // Both must outlive it, and the child must have a table.
  ChildShapes(const Binding& parent, const Child& child, size_t place);

  // Returns the child's columns that name its parent, in order.
  const std::vector<uint32_t>& link_columns() const { return link_columns_; }
  // Its cells are those of link_columns().
  const Shape& ForClearing(Gate gate);
  // `plain` is the shape that those cells would have in a table with no parent.
  const Shape& ForAdding(const Shape& plain, absl::Span<const Cells::Cell> cells, Gate gate);
  void Clear() { shapes_.clear(); }

 private:
  Shape Begin(const std::vector<uint32_t>& columns, Gate gate) const;
  std::string ConditionFor(Gate gate) const;
  std::string TakenSql(const std::vector<uint32_t>& columns, const std::string& source) const;

  const Binding& parent_;
  const Child& child_;
  const Binding& binding_;
  const size_t place_;
  std::vector<uint32_t> link_columns_;
  std::map<std::pair<const Shape*, Gate>, Shape> shapes_;
};

}  // namespace oncesink::postgres_sink
