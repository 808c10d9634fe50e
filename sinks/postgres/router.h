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
#include "sinks/sink.h"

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

// Finds each record's target, and keeps what it knows of tables in step with the server.
// Used by one thread at a time.
class Router {
 public:
  Router(const Config& config, const SinkContext& context, postgres::Connection& db);

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics);

  // In the commit's transaction: pins the tables, makes those that are missing, and rejects the
  // writes that have none. Returns the targets by index; null for what is not a write now.
  absl::StatusOr<std::vector<Target*>> Route(Batch& batch);

  // As Sink::Preview. No commit may follow, since it leaves tables unpinned.
  absl::StatusOr<std::string> Preview(const Record& record);

  // Returns whether there was anything to forget.
  bool Forget();

 private:
  using Key = std::pair<const TableConfig*, TableName>;
  // The writes of one batch that go to one place.
  using Groups = std::map<Key, std::vector<size_t>>;

  absl::StatusOr<Key> KeyFor(const Record& record) const;
  absl::StatusOr<Groups> GroupWrites(Batch& batch) const;
  absl::Status DropChanged(const Groups& groups);
  absl::StatusOr<Target*> PrepareOrUndo(const Key& key, absl::Span<const size_t> writes,
                                        const Batch& batch);
  absl::StatusOr<Target*> Prepare(const Key& key, absl::Span<const size_t> writes,
                                  const Batch& batch);
  absl::StatusOr<TableName> Locate(const Key& key, bool& exists);
  absl::StatusOr<TableTarget*> Bind(const Key& key, Table table);
  absl::StatusOr<std::string> NewTable(const TableConfig& config, const TableName& name,
                                       absl::Span<const Record* const> records);
  absl::StatusOr<std::string> MissingColumns(TableTarget& target,
                                             absl::Span<const Record* const> records);
  absl::StatusOr<std::string> PreviewRow(const Key& key, const Record& record);
  absl::StatusOr<TableTarget*> Open(const Key& key, const TableName& name);
  absl::Status RunDdl(const std::string& sql);
  absl::StatusOr<std::vector<std::string>> CheckOne(const Key& key);

  const Config& config_;
  const SinkContext& context_;
  postgres::Connection& db_;
  PostgresTransaction transaction_;
  Catalog catalog_;
  ServerNames names_;
  MisleadingKeys misleading_keys_;  // It outlives what is known of the tables.
  std::map<Key, std::unique_ptr<TableTarget>> tables_;
  std::map<const TableConfig*, StatementTarget> statements_;
  MissingTable missing_table_;
  std::set<std::string> previewed_ddl_;
};

}  // namespace oncesink::postgres_sink
