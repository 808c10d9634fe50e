#pragma once

#include <string_view>
#include <vector>

#include "sinks/lake/layout.h"

namespace oncesink::lake {

// A field that holds values, and where it stands in its schema.
struct Leaf {
  const Field* field = nullptr;
  std::vector<std::string> path;
  int16_t definition = 0;    // A value that is there has this level.
  bool is_repeated = false;  // It is inside a list or map.
};

// Returns them in the order of a file's columns. They point into the schema.
std::vector<Leaf> LeavesOf(const Field& schema);

// Steps through the cells of a column.
class CellCursor {
 public:
  CellCursor(const Field& leaf, const Column& column) : column_(&column), width_(leaf.width()) {}

  bool has_next() const {
    return width_ > 0 ? offset_ + width_ <= column_->values.size() : index_ < column_->sizes.size();
  }
  std::string_view Next() {
    const size_t size = width_ > 0 ? width_ : column_->sizes[index_++];
    return {column_->values.data() + std::exchange(offset_, offset_ + size), size};
  }

 private:
  const Column* column_;
  size_t width_;
  size_t offset_ = 0;
  size_t index_ = 0;
};

// Whole rows of one schema, by leaf.
struct Rows {
  // Returns about how much memory they hold, and how much of that they fill.
  size_t bytes() const;
  size_t bytes_used() const;
  // Makes room for so many rows like these.
  void Reserve(size_t rows);
  void Append(Rows&& more);
  // Removes the rows that are marked.
  void Remove(const std::vector<bool>& marks, const std::vector<Leaf>& leaves);

  std::vector<Column> columns;
  size_t count = 0;
};

}  // namespace oncesink::lake
