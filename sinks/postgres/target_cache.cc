#include "sinks/postgres/target_cache.h"

#include <algorithm>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "base/text.h"
#include "idempotency/ledger/postgres_schema.h"
#include "sinks/postgres/ddl.h"

namespace oncesink::postgres_sink {
namespace {

// Records may name any number of tables.
constexpr size_t kMaxCachedTables = 2000;

// A preview for columns that do not exist yet.
std::string Sketch(const TableName& table, const Record& record) {
  std::string text = record.is_tombstone()
                         ? absl::StrCat("delete from ", table.shown(), " by the key ")
                         : absl::StrCat("write into ", table.shown(), " from ");
  AppendJson(record.is_tombstone() ? record.key : record.value, text);
  return text;
}

}  // namespace

TargetCache::TargetCache(const table::Tables& config, const SinkContext& context,
                         postgres::Connection& db)
    : tables_config_(config),
      context_(context),
      db_(db),
      transaction_(db, context.ledger),
      catalog_(db, context.ledger.prefix),
      names_(db) {}

bool TargetCache::Forget() {
  ++version_;
  statements_.clear();
  return !std::exchange(tables_, {}).empty();
}

void TargetCache::Drop(const Route& route) { version_ += tables_.erase(route); }

Target* TargetCache::Known(const Route& route) {
  if (route.config->mode == Mode::kSql) {
    const auto statement = statements_.find(route.config);
    return statement != statements_.end() ? &statement->second : nullptr;
  }
  const auto table = tables_.find(route);
  return table != tables_.end() ? table->second.get() : nullptr;
}

std::optional<std::vector<Target*>> TargetCache::KnownTargets(const Batch& batch,
                                                              const Verdicts& verdicts,
                                                              const WritesByRoute& writes) {
  TargetByRoute targets;
  for (const auto& [route, places] : writes) {
    Target* target = Known(route);
    if (target == nullptr) return std::nullopt;
    targets[route] = target;
  }
  return Assign(batch, verdicts, writes, targets);
}

absl::StatusOr<TargetCache::TargetByRoute> TargetCache::Update(const Batch& batch,
                                                               Verdicts& verdicts,
                                                               const WritesByRoute& routed) {
  if (tables_.size() > kMaxCachedTables) Forget();
  RETURN_IF_ERROR(DropChanged(routed));

  TargetByRoute targets;
  std::map<size_t, absl::Status> without_table;
  for (const auto& [route, all_writes] : routed) {
    const absl::Span<const size_t> writes(
        all_writes.data(),
        std::ranges::lower_bound(all_writes, verdicts.size()) - all_writes.begin());
    const absl::StatusOr<Target*> target = PrepareOrUndo(route, writes, batch);
    if (target.ok()) {
      targets[route] = *target;
      continue;
    }
    if (absl::Status status = table::Blame(*route.config, target.status()); !IsBadData(status))
      return status;
    for (const size_t i : writes) without_table[i] = target.status();
  }
  for (const auto& [i, status] : without_table) {
    if (i < verdicts.size() && verdicts.is_write(i)) verdicts.Reject(i, status.message());
  }
  return targets;
}

std::vector<Target*> TargetCache::Assign(const Batch& batch, const Verdicts& verdicts,
                                         const WritesByRoute& writes,
                                         const TargetByRoute& targets) {
  // What an earlier encoding has learned may be of columns that were out of date.
  misleading_keys_ = confirmed_misleading_keys_;
  std::vector<Target*> assigned(batch.arrivals.size());
  for (const auto& [route, target] : targets) {
    target->OnNewBatch();
    for (const size_t i : writes.at(route)) assigned[i] = target;
  }
  // A copy becomes a write if the one before it is rejected. It may go ahead in this commit only
  // if that needs no more from the catalog.
  for (size_t i = 0; i < verdicts.size(); ++i) {
    if (verdicts[i] != Verdict::kDuplicate || !verdicts.copy_before(i)) continue;
    const absl::StatusOr<Route> route = table::RouteOf(tables_config_, batch.record(i));
    if (!route.ok() || route->config->changes_schema()) continue;
    if (const auto found = targets.find(*route); found != targets.end())
      assigned[i] = found->second;
  }
  return assigned;
}

void TargetCache::Confirm(const WritesByRoute& writes) {
  confirmed_misleading_keys_ = misleading_keys_;
  for (const auto& [route, places] : writes) LogWarnings(route);
}

void TargetCache::LogWarnings(const Route& route) {
  const auto table = tables_.find(route);
  if (table == tables_.end()) return;
  for (const std::string& warning : table->second->mapper().TakeWarnings())
    context_.log.Warning(warning);
}

// Binary values would be misread after a change of type, so each commit makes sure.
absl::Status TargetCache::DropChanged(const WritesByRoute& routed) {
  std::vector<Route> routes;
  std::vector<TableName> names;
  for (const auto& [route, writes] : routed) {
    const auto known = tables_.find(route);
    if (known == tables_.end()) continue;
    routes.push_back(route);
    names.push_back(known->second->binding().table.name);
  }
  if (routes.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> signatures, catalog_.Pin(names));
  for (size_t i = 0; i < routes.size(); ++i) {
    if (tables_[routes[i]]->binding().table.signature != signatures[i]) Drop(routes[i]);
  }
  return absl::OkStatus();
}

// A table that a record names may fail a query, and the other records need the transaction.
absl::StatusOr<Target*> TargetCache::PrepareOrUndo(const Route& route,
                                                   absl::Span<const size_t> writes,
                                                   const Batch& batch) {
  if (route.config->mode == Mode::kSql || route.config->table.is_per_topic() ||
      tables_.contains(route))
    return Prepare(route, writes, batch);
  db_.Queue("SAVEPOINT routing");
  absl::StatusOr<Target*> target = Prepare(route, writes, batch);
  if (!IsBadData(target.status())) RETURN_IF_ERROR(target.status());
  if (!target.ok()) {
    Drop(route);
    db_.Queue("ROLLBACK TO routing");
  }
  RETURN_IF_ERROR(db_.Run("RELEASE routing").status());
  return target;
}

absl::StatusOr<Target*> TargetCache::Prepare(const Route& route, absl::Span<const size_t> writes,
                                             const Batch& batch) {
  const TableConfig& config = *route.config;
  if (config.mode == Mode::kSql) {
    StatementTarget& statement = statements_.try_emplace(&config, config, context_).first->second;
    ASSIGN_OR_RETURN(const bool has_changed, statement.Describe(db_, catalog_));
    if (has_changed) ++version_;
    return &statement;
  }

  TableTarget* target = tables_.contains(route) ? tables_[route].get() : nullptr;
  std::vector<const Record*> records;
  if (config.changes_schema()) {
    for (const size_t i : writes) records.push_back(&batch.record(i));
  }
  if (target == nullptr) {
    bool exists = false;
    ASSIGN_OR_RETURN(const TableName name, Locate(route, exists));
    if (!exists) {
      ASSIGN_OR_RETURN(const std::string create, NewTable(config, name, records));
      if (create.empty()) return &missing_table_;
      RETURN_IF_ERROR(RunDdl(create));
    }
    ASSIGN_OR_RETURN(target, Open(route, name));
  }
  if (config.on_unknown_field != OnUnknownField::kAddColumn) return target;

  const TableName name = target->binding().table.name;
  ASSIGN_OR_RETURN(const std::string alter, MissingColumns(*target, records));
  if (alter.empty()) return target;
  RETURN_IF_ERROR(RunDdl(alter));
  return Open(route, name);
}

table::NewColumns::CanBeColumn TargetCache::CanBeColumn() {
  return [this](std::string_view name) { return names_.CanBeColumn(name); };
}

// Returns the statement that makes it, if any of the records can.
absl::StatusOr<std::string> TargetCache::NewTable(const TableConfig& config, const TableName& name,
                                                  absl::Span<const Record* const> records) {
  table::NewColumns columns(config, 0, CanBeColumn());
  for (const Record* record : records)
    RETURN_IF_ERROR(columns.Observe(*record, [](std::string_view) { return false; }));
  return CreateTableSql(name, columns.ToCreate());
}

// Returns the statement that adds them, if there are any.
absl::StatusOr<std::string> TargetCache::MissingColumns(TableTarget& target,
                                                        absl::Span<const Record* const> records) {
  const Binding& binding = target.binding();
  const auto has_column = [&](std::string_view name) {
    return binding.config->columns.contains(name) ? !binding.Candidates(name).empty()
                                                  : target.mapper().HasColumnFor(name);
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

absl::StatusOr<std::string> TargetCache::Preview(const Record& record) {
  if (tables_config_.For(record.partition->topic).ignores_tombstones() && record.is_tombstone())
    return "";
  ASSIGN_OR_RETURN(const Route route, table::RouteOf(tables_config_, record));
  if (route.config->mode != Mode::kSql) {
    absl::StatusOr<std::string> row = PreviewRow(route, record);
    LogWarnings(route);
    return row;
  }
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  RETURN_IF_ERROR(db_.Run("BEGIN READ ONLY").status());
  StatementTarget statement(*route.config, context_);
  RETURN_IF_ERROR(statement.Describe(db_, catalog_).status());
  return statement.Preview(record);
}

absl::StatusOr<std::string> TargetCache::PreviewRow(const Route& route, const Record& record) {
  const TableConfig& config = *route.config;
  if (!tables_.contains(route)) {
    bool exists = false;
    const absl::StatusOr<TableName> name = Locate(route, exists);
    RETURN_IF_ERROR(table::Blame(config, name.status()));
    if (!exists && !previewed_ddl_.contains(name->shown())) {
      if (record.is_tombstone()) return "";
      ASSIGN_OR_RETURN(const std::string create, NewTable(config, *name, {&record}));
      if (create.empty()) return MissingTable::Problem();
      previewed_ddl_.insert(name->shown());
      return absl::StrCat(create, "\n", Sketch(*name, record));
    }
    if (!exists) return Sketch(*name, record);
    ASSIGN_OR_RETURN(Table table, catalog_.Load(*name));
    RETURN_IF_ERROR(table::Blame(config, Bind(route, std::move(table)).status()));
  }
  TableTarget& target = *tables_[route];
  if (config.on_unknown_field != OnUnknownField::kAddColumn) return target.Preview(record);
  ASSIGN_OR_RETURN(const std::string alter, MissingColumns(target, {&record}));
  if (alter.empty()) return target.Preview(record);
  return absl::StrCat(previewed_ddl_.insert(alter).second ? alter + "\n" : "",
                      Sketch(target.binding().table.name, record));
}

absl::StatusOr<TableName> TargetCache::Locate(const Route& route, bool& exists) {
  const TableConfig& config = *route.config;
  TableName wanted = route.name;
  RETURN_IF_ERROR(At("sink.table", names_.Check(wanted.name)));
  // A name from a record stays in one schema, and does not roam the search path.
  if (wanted.schema.empty() && !config.table.is_per_topic()) {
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

absl::StatusOr<TableTarget*> TargetCache::Open(const Route& route, const TableName& name) {
  Drop(route);
  ASSIGN_OR_RETURN(Table table, catalog_.Load(name));
  ASSIGN_OR_RETURN(const std::vector<std::string> signatures, catalog_.Pin({name}));
  if (signatures[0] != table.signature) {
    ASSIGN_OR_RETURN(table, catalog_.Load(name));
  }
  return Bind(route, std::move(table));
}

absl::StatusOr<TableTarget*> TargetCache::Bind(const Route& route, Table table) {
  ASSIGN_OR_RETURN(Binding binding, Binding::Make(*route.config, context_, std::move(table)));
  ++version_;
  return (tables_[route] =
              std::make_unique<TableTarget>(std::move(binding), context_, misleading_keys_))
      .get();
}

absl::Status TargetCache::RunDdl(const std::string& sql) {
  context_.log.Info(sql);
  const absl::Status status = db_.Run(sql).status();
  // A duplicate in the catalog: another worker did the same at the same moment.
  if (db_.last_error().sqlstate == "23505" || db_.last_error().sqlstate == "42P07")
    return Unavailable(status.message());
  return IsBadData(status) ? NeedsOperator(status.message()) : status;
}

absl::StatusOr<std::vector<std::string>> TargetCache::Check(absl::Span<const std::string> topics) {
  std::vector<std::string> notes;
  for (const auto& [topic, config] : tables_config_.by_topic) {
    if (std::ranges::contains(topics, topic)) continue;
    notes.push_back(absl::StrCat("sink.tables has an entry for ", topic,
                                 ", which is not among the topics", Suggestion(topic, topics)));
  }
  std::set<Route> checked;
  for (const std::string& topic : topics) {
    const TableConfig& config = tables_config_.For(topic);
    if (config.changes_schema() && !context_.ledger.create) {
      return NeedsOperator(
          "ledger.create false forbids all DDL, which sink.create and add_column need");
    }
    if (config.lacks_key_to_create() && !context_.is_replica)
      return NeedsOperator("sink.create needs sink.key for topic ", topic);
    if (config.mode != Mode::kSql && !config.table.is_per_topic()) continue;
    const Partition partition = {topic};
    ASSIGN_OR_RETURN(const Route route, table::RouteOf(tables_config_, {.partition = &partition}));
    if (!checked.insert(route).second) continue;
    const absl::StatusOr<std::vector<std::string>> more = CheckOne(route);
    // Here a missing right is a wrong config. Only a right that is taken away later is an outage.
    if (IsBadData(more.status()) || db_.last_error().sqlstate == "42501")
      return NeedsOperator(more.status().message());
    RETURN_IF_ERROR(more.status());
    notes.append_range(*more);
  }
  return notes;
}

absl::StatusOr<std::vector<std::string>> TargetCache::CheckOne(const Route& route) {
  const TableConfig& config = *route.config;
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  transaction_.QueueBegin();
  // It writes nothing. A worker may have to outwait a frozen one's lock; a command only reports it.
  db_.Queue(transaction_.OwnTimeouts());
  RETURN_IF_ERROR(
      db_.Run(absl::StrCat("SET LOCAL lock_timeout = ", context_.only_checking ? 3000 : 0))
          .status());
  if (config.mode == Mode::kSql) {
    StatementTarget statement(config, context_);
    RETURN_IF_ERROR(statement.Describe(db_, catalog_).status());
    RETURN_IF_ERROR(statement.Rehearse(db_));
    return std::vector<std::string>();
  }

  bool exists = false;
  ASSIGN_OR_RETURN(const TableName name, Locate(route, exists));
  if (!exists) {
    ASSIGN_OR_RETURN(const bool allowed, catalog_.CanCreateIn(name.schema));
    if (!allowed)
      return NeedsOperator("cannot create ", name.shown(),
                           ": the schema is missing, or this role lacks CREATE on it");
    return std::vector<std::string>();
  }
  ASSIGN_OR_RETURN(Table table, catalog_.Load(name));
  ASSIGN_OR_RETURN(const Binding binding, Binding::Make(config, context_, std::move(table)));
  return CheckFitness(binding, context_.value_has_fields);
}

}  // namespace oncesink::postgres_sink
