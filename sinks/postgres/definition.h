#pragma once

#include <map>
#include <memory>
#include <optional>

#include "sinks/postgres/binding.h"
#include "sinks/postgres/statement_target.h"
#include "sinks/table/routing.h"

namespace oncesink::postgres_sink {

// What the server has said of one route's table or statement. It never changes, so one thread may
// encode for it while another commits. It has neither if `create` cannot make the table yet.
struct Definition {
  std::optional<Binding> table;
  std::optional<StatementTypes> statement;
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
