#pragma once

#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "base/log.h"
#include "sinks/clickhouse/catalog.h"

namespace oncesink::clickhouse_sink {

// The fences of ClickHouse are tables of the engine Alias. One shares the tokens of the table that
// it stands for, and dropping it waits for the inserts that run through it.
class Aliases {
 public:
  // The server and the config must outlive it.
  Aliases(Server& server, const Config& config, Log log)
      : server_(server), config_(config), log_(std::move(log)) {}

  // Returns why inserts into this table have no fence, or nothing if they have one.
  absl::StatusOr<std::string> ObjectionTo(const TableInfo& table);
  // Returns the name to insert into. It is the table's own if it has no fence.
  absl::StatusOr<table::TableName> Open(const std::string& fence, const TableInfo& table);
  absl::Status Shut(const std::string& prefix, absl::FunctionRef<bool(std::string_view)> is_chosen);

 private:
  Server& server_;
  const Config& config_;
  const Log log_;
  std::string fence_;
  std::set<table::TableName> made_;  // These two are under that fence.
  std::set<table::TableName> refused_;
};

// Returns the warning for a table that has no fence.
std::string NoFenceNote(const TableInfo& table, std::string_view why);

}  // namespace oncesink::clickhouse_sink
