#include "sinks/postgres/target_cache.h"

#include <algorithm>

#include "idempotency/ledger/postgres_schema.h"
#include "sinks/postgres/ddl.h"
#include "sinks/postgres/family.h"
#include "sinks/table/items.h"

namespace oncesink::postgres_sink {
namespace {

// Records may name any number of tables.
constexpr size_t kMaxCachedTables = 2000;

}  // namespace

TargetCache::TargetCache(const SinkContext& context, postgres::Connection& db)
    : context_(context), db_(db), catalog_(db, context.ledger.prefix), names_(db) {}

Definitions TargetCache::Known(const WritesByRoute& writes) const {
  const absl::MutexLock lock(mutex_);
  Definitions found;
  for (const auto& [route, places] : writes) {
    if (const auto known = known_.find(route); known != known_.end()) found.insert(*known);
  }
  return found;
}

SharedDefinition TargetCache::Known(const Route& route) const {
  const absl::MutexLock lock(mutex_);
  const auto known = known_.find(route);
  return known != known_.end() ? known->second : nullptr;
}

SharedDefinition TargetCache::Keep(const Route& route, Definition definition) {
  const absl::MutexLock lock(mutex_);
  if (known_.size() > kMaxCachedTables) known_.clear();
  return known_[route] = std::make_shared<const Definition>(std::move(definition));
}

void TargetCache::Drop(const Route& route) {
  const absl::MutexLock lock(mutex_);
  known_.erase(route);
}

bool TargetCache::Forget() {
  const absl::MutexLock lock(mutex_);
  return std::ranges::any_of(std::exchange(known_, {}),
                             [](const auto& entry) { return entry.second->table.has_value(); });
}

absl::StatusOr<Definitions> TargetCache::Update(const Batch& batch, Verdicts& verdicts,
                                                const WritesByRoute& routed,
                                                const Definitions& pinned, bool may_run_ddl) {
  may_run_ddl_ = may_run_ddl;
  Definitions definitions;
  std::map<size_t, absl::Status> without_table;
  for (const auto& [route, all_writes] : routed) {
    const absl::Span<const size_t> writes(
        all_writes.data(),
        std::ranges::lower_bound(all_writes, verdicts.size()) - all_writes.begin());
    std::vector<const Record*> records;
    if (route.config->changes_schema()) {
      for (const size_t i : writes) records.push_back(&batch.record(i));
    }
    const auto known = pinned.find(route);
    const absl::StatusOr<SharedDefinition> definition = known != pinned.end()
                                                            ? Extend(route, known->second, records)
                                                            : DefineOrUndo(route, records);
    if (definition.ok()) {
      definitions[route] = *definition;
      continue;
    }
    if (absl::Status status = table::Blame(route, definition.status()); !IsBadData(status))
      return status;
    for (const size_t i : writes) without_table[i] = definition.status();
  }
  for (const auto& [i, status] : without_table) {
    if (i < verdicts.size() && verdicts.is_write(i)) verdicts.Reject(i, status.message());
  }
  return definitions;
}

// A table that a record names may fail a query, and the other records need the transaction.
absl::StatusOr<SharedDefinition> TargetCache::DefineOrUndo(const Route& route, Records records) {
  Drop(route);
  if (!route.is_named_by_record) return Define(route, records);
  db_.Queue("SAVEPOINT routing");
  absl::StatusOr<SharedDefinition> definition = Define(route, records);
  if (!IsBadData(definition.status())) RETURN_IF_ERROR(definition.status());
  if (!definition.ok()) {
    Drop(route);
    db_.Queue("ROLLBACK TO routing");
  }
  RETURN_IF_ERROR(db_.Run("RELEASE routing").status());
  return definition;
}

absl::StatusOr<SharedDefinition> TargetCache::Define(const Route& route, Records records) {
  const TableConfig& config = *route.config;
  if (config.mode == Mode::kSql) {
    ASSIGN_OR_RETURN(StatementTypes types, StatementTypes::Ask(config, db_, catalog_));
    return Keep(route, {.statement = std::move(types)});
  }
  ASSIGN_OR_RETURN(SharedDefinition parent,
                   DefineTable(route, table::RowRecords(config, records).all()));
  if (config.children.empty() || !parent->table) return parent;
  std::vector<SharedDefinition> children;
  for (size_t i = 0; i < config.children.size(); ++i) {
    const table::RowRecords items(*parent->table, context_, config.children[i], records);
    ASSIGN_OR_RETURN(children.emplace_back(), DefineTable(route.OfChild(i), items.all()));
  }
  return Join(route, *parent->table, children);
}

absl::StatusOr<SharedDefinition> TargetCache::Extend(const Route& route, SharedDefinition known,
                                                     Records records) {
  if (!known->table || records.empty()) return known;
  const Binding& parent = *known->table;
  if (known->children.empty())
    return AddColumns(route, std::move(known), table::RowRecords(*route.config, records).all());
  ASSIGN_OR_RETURN(std::string missing, MissingColumns(parent, records));
  for (const Child& child : known->children) {
    if (child.config->on_unknown_field != OnUnknownField::kAddColumn || !missing.empty()) continue;
    const table::RowRecords items(parent, context_, *child.config, records);
    ASSIGN_OR_RETURN(missing, MissingColumns(*child.definition->table, items.all()));
  }
  return missing.empty() ? known : DefineOrUndo(route, records);
}

absl::StatusOr<SharedDefinition> TargetCache::Join(const Route& route, const Binding& parent,
                                                   absl::Span<const SharedDefinition> children) {
  ASSIGN_OR_RETURN(Definition family, DefineFamily(parent, children));
  // The next records may have items from which to make it.
  const auto is_missing = [](const SharedDefinition& child) { return !child->table; };
  if (std::ranges::any_of(children, is_missing))
    return std::make_shared<const Definition>(std::move(family));
  return Keep(route, std::move(family));
}

absl::StatusOr<SharedDefinition> TargetCache::DefineTable(const Route& route, Records records) {
  bool exists = false;
  ASSIGN_OR_RETURN(const TableName name, Locate(route, exists));
  if (!exists) {
    ASSIGN_OR_RETURN(const std::vector<std::string> create, NewTable(*route.config, name, records));
    if (create.empty()) return std::make_shared<const Definition>();
    for (const std::string& statement : create) RETURN_IF_ERROR(RunDdl(statement));
  }
  ASSIGN_OR_RETURN(SharedDefinition definition, Open(route, name));
  return AddColumns(route, std::move(definition), records);
}

absl::StatusOr<SharedDefinition> TargetCache::AddColumns(const Route& route,
                                                         SharedDefinition definition,
                                                         Records records) {
  ASSIGN_OR_RETURN(const std::string alter, MissingColumns(*definition->table, records));
  if (alter.empty()) return definition;
  RETURN_IF_ERROR(RunDdl(alter));
  return Open(route, definition->table->table.name);
}

table::NewColumns::CanBeColumn TargetCache::CanBeColumn() {
  return [this](std::string_view name) { return names_.CanBeColumn(name); };
}

// Returns the statements that make it, if any of the records can.
absl::StatusOr<std::vector<std::string>> TargetCache::NewTable(const TableConfig& config,
                                                               const TableName& name,
                                                               Records records) {
  table::NewColumns columns(config, 0, CanBeColumn());
  for (const Record* record : records)
    RETURN_IF_ERROR(columns.Observe(*record, [](std::string_view) { return false; }));
  return CreateTableSql(name, columns.ToCreate());
}

// Returns the statement that adds them, if there are any.
absl::StatusOr<std::string> TargetCache::MissingColumns(const Binding& binding, Records records) {
  if (binding.config->on_unknown_field != OnUnknownField::kAddColumn) return "";
  table::MisleadingKeys unused;
  table::RowMapper mapper(binding, context_, unused, nullptr);
  const auto has_column = [&](std::string_view name) {
    return binding.config->columns.contains(name) ? !binding.Candidates(name).empty()
                                                  : mapper.HasColumnFor(name);
  };
  const auto alter = [&](size_t existing) -> absl::StatusOr<std::string> {
    table::NewColumns columns(*binding.config, existing, CanBeColumn());
    for (const Record* record : records) RETURN_IF_ERROR(columns.Observe(*record, has_column));
    return AddColumnsSql(binding.table.name, columns.ToAdd());
  };
  ASSIGN_OR_RETURN(std::string sql, alter(binding.table.columns.size()));
  if (sql.empty()) return sql;
  // Columns that were dropped still count towards the limit.
  ASSIGN_OR_RETURN(const postgres::Result ever,
                   db_.Run("SELECT relnatts FROM pg_class WHERE oid = $1::regclass",
                           {postgres::TextParam(InSql(binding.table.name))}));
  return alter(ever.Int(0, 0));
}

absl::StatusOr<TableName> TargetCache::Locate(const Route& route, bool& exists) {
  const TableConfig& config = *route.config;
  TableName wanted = route.name;
  RETURN_IF_ERROR(At("sink.table", names_.Check(wanted.name)));
  // A name from a record stays in one schema, and does not roam the search path.
  if (wanted.schema.empty() && route.is_named_by_record) {
    ASSIGN_OR_RETURN(wanted.schema, catalog_.DefaultSchema());
  }
  ASSIGN_OR_RETURN(const std::optional<TableName> found, catalog_.Find(wanted));
  exists = found.has_value();
  if (!exists && !config.create)
    return BadData("table ", wanted.shown(), " does not exist; create it, or set sink.create");
  if (!exists && wanted.schema.empty()) {
    ASSIGN_OR_RETURN(wanted.schema, catalog_.DefaultSchema());
  }

  TableName name = found.value_or(wanted);
  ASSIGN_OR_RETURN(const bool taken, exists ? false : catalog_.IsTaken(name));
  if (taken) {
    // Another worker may have made it a moment ago.
    ASSIGN_OR_RETURN(const std::optional<TableName> made, catalog_.Find(name));
    exists = made == name;
    if (!exists) return BadData(name.shown(), " is the name of something that is not a table");
  }
  const bool in_ledger_schema = name.schema == context_.ledger.prefix;
  if (name.schema.starts_with("pg_") || name.schema == "information_schema" ||
      (in_ledger_schema &&
       (IsPostgresLedgerTable(name.name) || !config.table.has_fixed_schema()))) {
    return BadData("table ", name.shown(), " belongs to ",
                   in_ledger_schema ? "the ledger" : "Postgres", ", and takes no records");
  }
  return name;
}

absl::StatusOr<SharedDefinition> TargetCache::Open(const Route& route, const TableName& name) {
  Drop(route);
  ASSIGN_OR_RETURN(Table table, catalog_.Load(name));
  db_.Queue(Catalog::PinStatement({name}));
  ASSIGN_OR_RETURN(const postgres::Result signature, db_.Run(Catalog::SignaturesStatement({name})));
  if (signature.Bytes(0, 0) != table.signature) {
    ASSIGN_OR_RETURN(table, catalog_.Load(name));
  }
  return Bind(route, std::move(table));
}

absl::StatusOr<SharedDefinition> TargetCache::Bind(const Route& route, Table table) {
  ASSIGN_OR_RETURN(Binding binding, Binding::Make(*route.config, context_, std::move(table)));
  Definition definition = {.table = std::move(binding)};
  // A parent is of no use until it is joined with its children.
  if (route.children.empty()) return Keep(route, std::move(definition));
  return std::make_shared<const Definition>(std::move(definition));
}

absl::Status TargetCache::RunDdl(const std::string& sql) {
  // The batches before it may be about to do the same, and would wait for its lock in any case.
  if (!may_run_ddl_) return Contended("a table is changed only by the batch whose turn it is");
  context_.log.Info(sql);
  const absl::Status status = db_.Run(sql).status();
  // A duplicate in the catalog: another worker did the same at the same moment.
  if (db_.last_error().sqlstate == "23505" || db_.last_error().sqlstate == "42P07")
    return Unavailable(status.message());
  return IsBadData(status) ? NeedsOperator(status.message()) : status;
}

}  // namespace oncesink::postgres_sink
