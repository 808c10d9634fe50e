#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "record/template.h"

namespace oncesink::postgres_sink {

struct TableName {
  std::string schema;  // Empty for the search path.
  std::string name;

  // For SQL, and for people.
  std::string quoted() const;
  std::string shown() const;

  friend auto operator<=>(const TableName&, const TableName&) = default;
};

// Whether Postgres would keep the name as it is.
absl::Status CheckName(std::string_view name);

// "table" or "schema.table", with holes. Only a dot that is written outside quotes divides the
// two, so that nothing from a record can choose the schema.
class TableTemplate {
 public:
  static absl::StatusOr<TableTemplate> Parse(std::string_view text);

  absl::StatusOr<TableName> Render(const Record& record) const;

  // Whether each topic has one table, which then is known before the first record.
  bool is_per_topic() const { return name_.depends_only_on_topic(); }
  bool has_fixed_schema() const { return !schema_.has_holes(); }
  const Template& name() const { return name_; }

 private:
  Template schema_;
  Template name_;
};

}  // namespace oncesink::postgres_sink
