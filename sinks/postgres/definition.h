#pragma once

#include <map>
#include <memory>
#include <optional>

#include "sinks/postgres/binding.h"
#include "sinks/postgres/statement_target.h"
#include "sinks/table/routing.h"

namespace oncesink::postgres_sink {

struct Definition;

// A child table, and how it hangs on its parent.
struct Child {
  std::shared_ptr<const Definition> definition;
  const TableConfig* config = nullptr;
  // These two are in the order of the config's `parent`.
  std::vector<size_t> parent_columns;
  std::vector<uint32_t> link_columns;
  bool has_foreign_key = false;  // It is on exactly those.
};

// What the server has said of one route's table or statement. It never changes, so one thread may
// encode for it while another commits. It has neither if `create` cannot make the table yet.
struct Definition {
  // Returns its own table, and then those of its children.
  std::vector<const Table*> tables() const {
    std::vector<const Table*> all;
    if (table) all.push_back(&table->table);
    for (const Child& child : children) all.append_range(child.definition->tables());
    return all;
  }

  std::optional<Binding> table;
  std::optional<StatementTypes> statement;
  std::vector<Child> children;
  mutable History history;
};

using SharedDefinition = std::shared_ptr<const Definition>;
using Definitions = std::map<table::Route, SharedDefinition>;

inline absl::Status MissingTableProblem() {
  return BadData(
      "cannot create the table from this record, which needs every column of sink.key, and 1 to "
      "1600 fields, with names that Postgres allows");
}

}  // namespace oncesink::postgres_sink
