#pragma once

#include <memory>
#include <optional>

#include "sinks/lake/config.h"
#include "sinks/table/mapping.h"

namespace oncesink::lake {

// A config laid over a table's layout. It never changes, and must not be moved.
struct Binding {
  // It needs an operator if the two do not fit.
  static absl::StatusOr<std::shared_ptr<const Binding>> Make(
      const Config& config, const SinkContext& context, const std::string& table_name,
      const std::shared_ptr<const Layout>& layout);

  // `create` makes a table before any record has shown its columns.
  bool has_columns() const { return !layout->columns().empty(); }

  const Config* config = nullptr;
  std::shared_ptr<const Layout> layout;
  table::Mapping mapping;  // It is set only if the table has columns.
  Field key_schema;        // A struct of the key's columns, which only upserts have.
};

}  // namespace oncesink::lake
