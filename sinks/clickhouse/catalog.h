// What ClickHouse says about a table, and about all that an insert into it reaches.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "sinks/clickhouse/server.h"

namespace oncesink::clickhouse_sink {

// A row of system.columns.
struct ColumnInfo {
  bool is_computed() const { return default_kind == "MATERIALIZED" || default_kind == "ALIAS"; }

  std::string name;
  std::string type;
  std::string default_kind;
  std::string default_expression;
  bool is_in_partition_key = false;
  bool is_in_sorting_key = false;
};

// A table or a materialized view.
struct TableInfo {
  bool is_view() const { return engine == "MaterializedView"; }
  bool keeps_parts() const { return engine.ends_with("MergeTree"); }
  bool is_replicated() const {
    return engine.starts_with("Replicated") || engine.starts_with("Shared");
  }
  bool replaces_rows() const { return engine.ends_with("ReplacingMergeTree"); }
  // Other engines of the family combine rows when they merge parts.
  bool keeps_each_row() const;

  table::TableName name;
  std::string identity;  // It is another for a table that was made anew.
  std::string engine;
  std::string engine_clause;  // It has the engine's arguments, the keys and the settings.
  std::string definition;
  std::string sorting_key;
  std::vector<ColumnInfo> columns;
  std::vector<table::TableName> readers;  // Inserts are pushed to these.
  std::string view;                       // It fills this table, if any does.

  // It remembers the tokens of so many parts, for so long.
  int64_t window = 0;
  absl::Duration window_time = absl::InfiniteDuration();
  bool syncs_inserts = false;
  // It rises by at least one for each part that is inserted.
  int64_t part_counter = 0;
  bool is_empty = false;
};

// A table, and then its materialized views and their tables.
struct Reach {
  const TableInfo& table() const { return all.front(); }
  bool has_views() const { return all.size() > 1; }

  std::vector<TableInfo> all;
};

// Returns nothing if there is no such table. Columns are taken from `earlier` where a definition
// has not changed.
absl::StatusOr<std::optional<Reach>> LoadReach(Server& server, const table::TableName& name,
                                               const Reach* earlier);

}  // namespace oncesink::clickhouse_sink
