#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sinks/clickhouse/catalog.h"
#include "sinks/clickhouse/type.h"
#include "sinks/table/mapping.h"

namespace oncesink::clickhouse_sink {

// How one column is sent.
struct WireColumn {
  // What is sent for a record that has no value for the column.
  enum class IfAbsent {
    kZero,     // It has no DEFAULT.
    kNull,     // The column is sent as Nullable, and the server takes null for its DEFAULT.
    kLeaveOut  // Null is a value here or cannot be sent, so such rows need an insert of their own.
  };

  DataType type;
  DataType sent_type;
  IfAbsent if_absent = IfAbsent::kZero;
  size_t first_stream = 0;
  // It is outside the key of a ReplacingMergeTree, and yet decides where or how long a row is kept.
  // So a delete's row should have it too.
  bool chooses_partition = false;
  bool chooses_expiry = false;
  bool can_be_compared = false;  // What is read back is what was sent.
};

// A config laid over a table as it was defined when the catalog was read. It never changes.
struct Binding {
  // It is bad data if the two do not fit.
  static absl::StatusOr<std::shared_ptr<const Binding>> Make(const table::TableConfig& written,
                                                             const SinkContext& context,
                                                             Reach reach);

  const TableInfo& table() const { return reach.table(); }
  // Returns the column that sink.columns fills with this part of a record's place in Kafka.
  std::optional<size_t> ColumnOf(Selector::Root root) const;

  Reach reach;  // Its counters are out of date.
  std::string definition_hash;
  table::TableConfig config;
  table::Mapping mapping;  // It points to the config.
  std::vector<WireColumn> columns;
  // The columns n.a and n.b are the Nested column n, with the fields a and b.
  std::map<std::string, std::vector<size_t>, std::less<>> nested;
  size_t streams = 0;
  bool hides_deleted = false;     // FINAL leaves out a row that has soft_delete set.
  bool has_own_versions = false;  // The engine's version is not ours to fill, and may vary.
};

// Returns a hash that changes with any ALTER of the table, its views and their tables.
std::string DefinitionHash(const Reach& reach);

}  // namespace oncesink::clickhouse_sink
