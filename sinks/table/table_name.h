#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "record/template.h"
#include "sinks/table/store_rules.h"

namespace oncesink::table {

// Names a table, with no quoting.
struct TableName {
  std::string schema;  // If it is empty, the store chooses.
  std::string name;

  // Returns the name as messages write it.
  std::string shown() const;

  friend auto operator<=>(const TableName&, const TableName&) = default;
};

// This is "table" or "schema.table", with holes. Only a dot that is written outside quotes divides
// the two, so that nothing from a record can choose the schema.
class TableTemplate {
 public:
  // `store` must outlive the result.
  static absl::StatusOr<TableTemplate> Parse(std::string_view text, const StoreRules& store);

  absl::StatusOr<TableName> Render(const Record& record) const;

  // Returns whether each topic has one table, which then is known before the first record.
  bool is_per_topic() const { return name_.depends_only_on_topic(); }
  bool has_holes() const { return name_.has_holes() || schema_.has_holes(); }
  bool has_fixed_schema() const { return !schema_.has_holes(); }
  const Template& name() const { return name_; }

 private:
  const StoreRules* store_ = nullptr;
  Template schema_;
  Template name_;
};

}  // namespace oncesink::table
