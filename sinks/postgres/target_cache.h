#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "idempotency/ledger/postgres_transaction.h"
#include "sinks/postgres/catalog.h"
#include "sinks/postgres/config.h"
#include "sinks/postgres/server_names.h"
#include "sinks/postgres/statement_target.h"
#include "sinks/postgres/table_target.h"
#include "sinks/table/new_columns.h"
#include "sinks/table/routing.h"

namespace oncesink::postgres_sink {

// Stands in for a table that `create` has not been able to make from any record yet.
class MissingTable final : public Target {
 public:
  static absl::Status Problem() {
    return BadData(
        "cannot create the table from this record, which needs every column of sink.key, and 1 to "
        "1600 fields, with names that Postgres allows");
  }

  bool Ignores(const Record& record) const override { return record.is_tombstone(); }
  absl::Status Build(const Record&, Row&, Cells&) override { return Problem(); }
  std::string KeyOf(const Row&, const Cells&) const override { return ""; }
};

// Keeps what is known of the tables and statements that records go to in step with the server. One
// thread at a time uses it.
class TargetCache {
 public:
  using Route = table::Route;
  using WritesByRoute = table::WritesByRoute;
  using TargetByRoute = std::map<Route, Target*>;

  TargetCache(const table::Tables& config, const SinkContext& context, postgres::Connection& db);

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics);

  // Returns what Assign would, from the cache alone, or nothing if that lacks a target. Rows that
  // are encoded for these targets may be sent only if version() is the same after Update.
  std::optional<std::vector<Target*>> KnownTargets(const Batch& batch, const Verdicts& verdicts,
                                                   const WritesByRoute& writes);
  // It grows whenever a target is dropped or changed.
  uint64_t version() const { return version_; }

  // This runs in the commit's transaction. It pins the tables, reads those that have changed, makes
  // those that are missing, and rejects the writes that have none.
  absl::StatusOr<TargetByRoute> Update(const Batch& batch, Verdicts& verdicts,
                                       const WritesByRoute& routed);
  // Returns each record's target, or null where it has none in this commit.
  std::vector<Target*> Assign(const Batch& batch, const Verdicts& verdicts,
                              const WritesByRoute& writes, const TargetByRoute& targets);
  // Keeps what encoding has learned since Assign, and logs its warnings. Call it once the rows are
  // known to have been encoded for the tables as they are.
  void Confirm(const WritesByRoute& writes);

  // This is as Sink::Preview. No commit may follow, since it leaves tables unpinned.
  absl::StatusOr<std::string> Preview(const Record& record);

  // Returns whether there was any table to forget.
  bool Forget();

 private:
  Target* Known(const Route& route);
  void Drop(const Route& route);
  void LogWarnings(const Route& route);
  absl::Status DropChanged(const WritesByRoute& routed);
  absl::StatusOr<Target*> PrepareOrUndo(const Route& route, absl::Span<const size_t> writes,
                                        const Batch& batch);
  absl::StatusOr<Target*> Prepare(const Route& route, absl::Span<const size_t> writes,
                                  const Batch& batch);
  absl::StatusOr<TableName> Locate(const Route& route, bool& exists);
  absl::StatusOr<TableTarget*> Bind(const Route& route, Table table);
  table::NewColumns::CanBeColumn CanBeColumn();
  absl::StatusOr<std::string> NewTable(const TableConfig& config, const TableName& name,
                                       absl::Span<const Record* const> records);
  absl::StatusOr<std::string> MissingColumns(TableTarget& target,
                                             absl::Span<const Record* const> records);
  absl::StatusOr<std::string> PreviewRow(const Route& route, const Record& record);
  absl::StatusOr<TableTarget*> Open(const Route& route, const TableName& name);
  absl::Status RunDdl(const std::string& sql);
  absl::StatusOr<std::vector<std::string>> CheckOne(const Route& route);

  const table::Tables& tables_config_;
  const SinkContext& context_;
  postgres::Connection& db_;
  PostgresTransaction transaction_;
  Catalog catalog_;
  ServerNames names_;
  table::MisleadingKeys misleading_keys_;  // These two outlive what is known of the tables.
  table::MisleadingKeys confirmed_misleading_keys_;
  uint64_t version_ = 0;
  std::map<Route, std::unique_ptr<TableTarget>> tables_;
  std::map<const TableConfig*, StatementTarget> statements_;
  MissingTable missing_table_;
  std::set<std::string> previewed_ddl_;
};

}  // namespace oncesink::postgres_sink
