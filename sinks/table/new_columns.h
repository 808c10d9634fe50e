#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "record/record.h"
#include "sinks/table/config.h"

namespace oncesink::table {

// A column to make, with the logical type that the store must find a type of its own for.
struct NewColumn {
  std::string name;
  DeclaredType type = DeclaredType::kNone;
};

struct NewTable {
  std::vector<NewColumn> columns;
  std::vector<std::string> key;
  std::vector<std::string> index;  // Rows are found by these, though they are not unique.
};

// Gathers the columns that records need and a table lacks, with the types of their schema. With
// none they get types that lose nothing: plain JSON cannot promise that the next number is whole,
// or that the next string is a date.
class NewColumns {
 public:
  // Says whether a column may have that name. It may ask the store.
  using CanBeColumn = std::function<absl::StatusOr<bool>(std::string_view name)>;

  // `existing` counts towards the store's limit on columns. It is 0 for a table that is to be made.
  NewColumns(const TableConfig& config, size_t existing, CanBeColumn can_be_column);

  // Fails only if `can_be_column` does. A field that can have no column is passed over.
  absl::Status Observe(const Record& record, absl::FunctionRef<bool(std::string_view)> has_column);

  // Returns the table to make. It has no columns if no record has shown one yet.
  NewTable ToCreate();
  // Returns the columns to add. One that has only been null waits for a value to show its type.
  std::vector<NewColumn> ToAdd() const;

 private:
  absl::StatusOr<bool> CanBeKey(const std::vector<std::string>& names);
  NewColumn& Want(std::string_view name);
  void Observe(std::string_view name, const Value& value);

  const TableConfig& config_;
  const size_t room_;  // Records may add so many columns.
  const CanBeColumn can_be_column_;
  std::vector<std::string> key_;  // It is the config's, or the fields of the first record's key.
  std::vector<NewColumn> wanted_;
  absl::flat_hash_map<std::string, size_t> by_lower_name_;
};

}  // namespace oncesink::table
