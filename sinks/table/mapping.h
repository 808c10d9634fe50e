#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "sinks/context.h"
#include "sinks/table/config.h"
#include "sinks/table/convert.h"
#include "sinks/table/schema.h"

namespace oncesink::table {

// Returns the rules that all columns have in common.
ValueRules RulesFor(const TableConfig& config, const SinkContext& context);

// A config laid over a table, with its names resolved to columns. Each index is a place in
// schema.columns.
struct Mapping {
  // It is bad data if the two do not fit.
  static absl::StatusOr<Mapping> Make(const TableConfig& config, const SinkContext& context,
                                      Schema schema);

  // Returns the columns that `name` could mean: the one of exactly that name, or else all that
  // match ignoring case.
  std::vector<size_t> Candidates(std::string_view name) const;
  bool is_key(size_t column) const { return std::ranges::contains(key, column); }

  const TableConfig* config = nullptr;
  Schema schema;
  std::vector<size_t> key;  // It is in order, and empty if the table has none and needs none.
  std::optional<size_t> version;
  Selector version_source;
  std::optional<size_t> soft_delete;
  bool deletes = false;  // Tombstones are not ignored.
  // These two are by column. With no selector, a column takes the field of its name.
  std::vector<const Selector*> selectors;
  std::vector<ValueRules> rules;
};

}  // namespace oncesink::table
