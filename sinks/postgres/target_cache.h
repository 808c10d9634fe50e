#pragma once

#include <string>

#include "absl/synchronization/mutex.h"
#include "sinks/postgres/catalog.h"
#include "sinks/postgres/config.h"
#include "sinks/postgres/definition.h"
#include "sinks/postgres/server_names.h"
#include "sinks/table/new_columns.h"

namespace oncesink::postgres_sink {

// Reads, makes and remembers the definitions of the tables and statements that records go to. One
// thread at a time uses it, but any may call Known.
class TargetCache {
 public:
  using Route = table::Route;
  using WritesByRoute = table::WritesByRoute;
  using Records = absl::Span<const Record* const>;

  TargetCache(const SinkContext& context, postgres::Connection& db);

  // These return what is remembered, which may be out of date.
  Definitions Known(const WritesByRoute& writes) const;
  SharedDefinition Known(const Route& route) const;
  // Returns whether there was any table to forget.
  bool Forget();

  // This runs in the commit's transaction, in which `pinned` are known to be as they were. It reads
  // and pins the others, makes what is missing, and rejects the writes that have no table. It is
  // Contended if that takes DDL which it may not run.
  absl::StatusOr<Definitions> Update(const Batch& batch, Verdicts& verdicts,
                                     const WritesByRoute& routed, const Definitions& pinned,
                                     bool may_run_ddl);

  // The rest change nothing on the server.
  Catalog& catalog() { return catalog_; }
  absl::StatusOr<TableName> Locate(const Route& route, bool& exists);
  absl::StatusOr<SharedDefinition> Bind(const Route& route, Table table);
  absl::StatusOr<SharedDefinition> Join(const Route& route, const Binding& parent,
                                        absl::Span<const SharedDefinition> children);
  absl::StatusOr<std::vector<std::string>> NewTable(const TableConfig& config,
                                                    const TableName& name, Records records);
  absl::StatusOr<std::string> MissingColumns(const Binding& binding, Records records);

 private:
  SharedDefinition Keep(const Route& route, Definition definition);
  void Drop(const Route& route);
  absl::StatusOr<SharedDefinition> DefineOrUndo(const Route& route, Records records);
  absl::StatusOr<SharedDefinition> Define(const Route& route, Records records);
  absl::StatusOr<SharedDefinition> DefineTable(const Route& route, Records records);
  absl::StatusOr<SharedDefinition> Extend(const Route& route, SharedDefinition known,
                                          Records records);
  absl::StatusOr<SharedDefinition> AddColumns(const Route& route, SharedDefinition definition,
                                              Records records);
  absl::StatusOr<SharedDefinition> Open(const Route& route, const TableName& name);
  table::NewColumns::CanBeColumn CanBeColumn();
  absl::Status RunDdl(const std::string& sql);

  const SinkContext& context_;
  postgres::Connection& db_;
  Catalog catalog_;
  ServerNames names_;
  bool may_run_ddl_ = false;
  mutable absl::Mutex mutex_;
  Definitions known_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace oncesink::postgres_sink
