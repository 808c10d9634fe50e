#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sinks/postgres/catalog.h"
#include "sinks/postgres/codec.h"
#include "sinks/postgres/config.h"
#include "sinks/sink.h"

namespace oncesink::postgres_sink {

// What all of a table's columns, or all of a statement's parameters, have in common.
Encoding EncodingFor(const TableConfig& config, const SinkContext& context);

// A config laid over a table: its names resolved to columns. Indexes are places in table.columns.
struct Binding {
  // Fails, as bad data, if the two do not fit.
  static absl::StatusOr<Binding> Make(const TableConfig& config, const SinkContext& context,
                                      Table table);

  // The columns that `name` could mean: the one of exactly that name, else all that match ignoring
  // case.
  std::vector<size_t> Candidates(std::string_view name) const;
  bool is_key(size_t column) const { return std::ranges::contains(key, column); }

  const TableConfig* config = nullptr;
  Table table;
  std::vector<size_t> key;  // In order. Empty if the table has none and needs none.
  std::optional<size_t> version;
  Selector version_source;
  std::optional<size_t> soft_delete;
  bool deletes = false;                    // Tombstones are not ignored.
  std::vector<const Selector*> selectors;  // By column; null where the name decides.
  std::vector<Encoding> encodings;         // By column.
};

// What can be known about rights and required columns before any record. Returns notes.
absl::StatusOr<std::vector<std::string>> CheckFitness(const Binding& binding,
                                                      bool value_has_fields);

}  // namespace oncesink::postgres_sink
