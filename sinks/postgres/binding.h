#pragma once

#include <string>
#include <vector>

#include "sinks/postgres/catalog.h"
#include "sinks/postgres/codec.h"
#include "sinks/postgres/config.h"
#include "sinks/table/mapping.h"

namespace oncesink::postgres_sink {

// A mapping, with all else that Postgres says of its table.
struct Binding : table::Mapping {
  // It is bad data if the config and the table do not fit.
  static absl::StatusOr<Binding> Make(const TableConfig& config, const SinkContext& context,
                                      Table table);

  // Returns the type of the elements, where the column's cells go as an array.
  Oid ArrayTypeOf(size_t column) const {
    return encodings[column].binary ? table.columns[column].type.oid : postgres::oid::kText;
  }

  Table table;
  std::vector<Encoding> encodings;  // They are by column.
};

// Checks the rights and the required columns, as far as that needs no record. Returns notes.
absl::StatusOr<std::vector<std::string>> CheckFitness(const Binding& binding,
                                                      bool value_has_fields);

}  // namespace oncesink::postgres_sink
