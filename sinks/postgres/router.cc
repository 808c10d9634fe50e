#include "sinks/postgres/router.h"

#include <algorithm>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "base/text.h"
#include "idempotency/ledger/postgres_schema.h"
#include "sinks/postgres/new_columns.h"

namespace oncesink::postgres_sink {
namespace {

// Records may name tables, and every table that a transaction touches takes a lock.
constexpr size_t kMaxCachedTables = 2000;
constexpr size_t kMaxTablesPerCommit = 200;

// What is wrong with a topic's table is the config's fault, and no record's.
absl::Status Blame(const TableConfig& config, const absl::Status& status) {
  return IsBadData(status) && config.table.is_per_topic() ? NeedsOperator(status.message())
                                                          : status;
}

// A preview for columns that do not exist yet.
std::string Sketch(const TableName& table, const Record& record) {
  std::string text = record.is_tombstone()
                         ? absl::StrCat("delete from ", table.shown(), " by the key ")
                         : absl::StrCat("write into ", table.shown(), " from ");
  AppendJson(record.is_tombstone() ? record.key : record.value, text);
  return text;
}

}  // namespace

Router::Router(const Config& config, const SinkContext& context, postgres::Connection& db)
    : config_(config),
      context_(context),
      db_(db),
      transaction_(db, context.ledger),
      catalog_(db, context.ledger.prefix),
      names_(db) {}

bool Router::Forget() { return !std::exchange(tables_, {}).empty(); }

absl::StatusOr<Router::Key> Router::KeyFor(const Record& record) const {
  const TableConfig& config = config_.For(record.partition->topic);
  if (config.mode == Mode::kSql) return Key{&config, {}};
  absl::StatusOr<TableName> name = config.table.Render(record);
  if (!name.ok())
    return Blame(config,
                 At(absl::StrCat("sink.table for topic ", record.partition->topic), name.status()));
  return Key{&config, *std::move(name)};
}

absl::StatusOr<Router::Groups> Router::GroupWrites(Batch& batch) const {
  Groups groups;
  absl::flat_hash_map<const Partition*, std::vector<size_t>*> by_partition;
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!batch.is_write(i)) continue;
    const Record& record = batch.record(i);
    if (const auto known = by_partition.find(record.partition); known != by_partition.end()) {
      known->second->push_back(i);
      continue;
    }
    const absl::StatusOr<Key> key = KeyFor(record);
    if (IsBadData(key.status())) {
      const bool ignored =
          record.is_tombstone() && config_.For(record.partition->topic).ignores_tombstones();
      ignored ? batch.Ignore(i) : batch.Reject(i, key.status().message());
      continue;
    }
    RETURN_IF_ERROR(key.status());
    if (groups.size() == kMaxTablesPerCommit && !groups.contains(*key)) {
      batch.Truncate(i);
      break;
    }
    std::vector<size_t>& writes = groups[*key];
    writes.push_back(i);
    if (key->first->table.is_per_topic()) by_partition[record.partition] = &writes;
  }
  return groups;
}

absl::StatusOr<std::vector<Target*>> Router::Route(Batch& batch) {
  if (tables_.size() > kMaxCachedTables) Forget();
  ASSIGN_OR_RETURN(const Groups groups, GroupWrites(batch));
  RETURN_IF_ERROR(DropChanged(groups));

  std::vector<Target*> targets(batch.size());
  std::map<size_t, absl::Status> homeless;
  for (const auto& [key, all_writes] : groups) {
    const absl::Span<const size_t> writes(
        all_writes.data(), std::ranges::lower_bound(all_writes, batch.size()) - all_writes.begin());
    const absl::StatusOr<Target*> target = PrepareOrUndo(key, writes, batch);
    if (const absl::Status status = Blame(*key.first, target.status()); !IsBadData(status))
      RETURN_IF_ERROR(status);
    for (const size_t i : writes)
      target.ok() ? void(targets[i] = *target) : void(homeless[i] = target.status());
    if (target.ok()) (*target)->OnNewCommit();
  }
  for (const auto& [i, status] : homeless) {
    if (i < batch.size() && batch.is_write(i)) batch.Reject(i, status.message());
  }
  // A copy becomes a write if the one before it is rejected. It may go ahead in this commit only
  // if that needs no more from the catalog.
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!batch.is_tentative_duplicate(i)) continue;
    const absl::StatusOr<Key> key = KeyFor(batch.record(i));
    const auto group = key.ok() && !key->first->changes_schema() ? groups.find(*key) : groups.end();
    if (group != groups.end() && group->second[0] < targets.size())
      targets[i] = targets[group->second[0]];
  }
  return targets;
}

// Binary values would be misread after a change of type, so each commit makes sure.
absl::Status Router::DropChanged(const Groups& groups) {
  std::vector<Key> keys;
  std::vector<TableName> names;
  for (const auto& [key, writes] : groups) {
    const auto known = tables_.find(key);
    if (known == tables_.end()) continue;
    keys.push_back(key);
    names.push_back(known->second->binding().table.name);
  }
  if (keys.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> signatures, catalog_.Pin(names));
  for (size_t i = 0; i < keys.size(); ++i) {
    if (tables_[keys[i]]->binding().table.signature != signatures[i]) tables_.erase(keys[i]);
  }
  return absl::OkStatus();
}

// A table that a record names may fail a query, and the other records need the transaction.
absl::StatusOr<Target*> Router::PrepareOrUndo(const Key& key, absl::Span<const size_t> writes,
                                              const Batch& batch) {
  if (key.first->mode == Mode::kSql || key.first->table.is_per_topic() || tables_.contains(key))
    return Prepare(key, writes, batch);
  db_.Queue("SAVEPOINT routing");
  absl::StatusOr<Target*> target = Prepare(key, writes, batch);
  if (!IsBadData(target.status())) RETURN_IF_ERROR(target.status());
  if (!target.ok()) {
    tables_.erase(key);
    db_.Queue("ROLLBACK TO routing");
  }
  RETURN_IF_ERROR(db_.Run("RELEASE routing").status());
  return target;
}

absl::StatusOr<Target*> Router::Prepare(const Key& key, absl::Span<const size_t> writes,
                                        const Batch& batch) {
  const TableConfig& config = *key.first;
  if (config.mode == Mode::kSql) {
    StatementTarget& statement = statements_.try_emplace(&config, config, context_).first->second;
    RETURN_IF_ERROR(statement.Describe(db_, catalog_));
    return &statement;
  }

  TableTarget* target = tables_.contains(key) ? tables_[key].get() : nullptr;
  std::vector<const Record*> records;
  if (config.changes_schema()) {
    for (const size_t i : writes) records.push_back(&batch.record(i));
  }
  if (target == nullptr) {
    bool exists = false;
    ASSIGN_OR_RETURN(const TableName name, Locate(key, exists));
    if (!exists) {
      ASSIGN_OR_RETURN(const std::string create, NewTable(config, name, records));
      if (create.empty()) return &missing_table_;
      RETURN_IF_ERROR(RunDdl(create));
    }
    ASSIGN_OR_RETURN(target, Open(key, name));
  }
  if (config.on_unknown_field != OnUnknownField::kAddColumn) return target;

  const TableName name = target->binding().table.name;
  ASSIGN_OR_RETURN(const std::string alter, MissingColumns(*target, records));
  if (alter.empty()) return target;
  RETURN_IF_ERROR(RunDdl(alter));
  return Open(key, name);
}

// The statement that makes it, if any of the records can.
absl::StatusOr<std::string> Router::NewTable(const TableConfig& config, const TableName& name,
                                             absl::Span<const Record* const> records) {
  NewColumns columns(config, 0, names_);
  for (const Record* record : records)
    RETURN_IF_ERROR(columns.Observe(*record, [](std::string_view) { return false; }));
  return columns.CreateTable(name);
}

// The statement that adds them, if there are any.
absl::StatusOr<std::string> Router::MissingColumns(TableTarget& target,
                                                   absl::Span<const Record* const> records) {
  const Binding& binding = target.binding();
  const auto has_column = [&](std::string_view name) {
    return binding.config->columns.contains(name) ? !binding.Candidates(name).empty()
                                                  : target.HasColumnFor(name);
  };
  const auto alter = [&](size_t existing) -> absl::StatusOr<std::string> {
    NewColumns columns(*binding.config, existing, names_);
    for (const Record* record : records) RETURN_IF_ERROR(columns.Observe(*record, has_column));
    return columns.AlterTable(binding.table.name);
  };
  ASSIGN_OR_RETURN(std::string sql, alter(binding.table.columns.size()));
  if (sql.empty()) return sql;
  // Columns that were dropped still count towards the limit.
  ASSIGN_OR_RETURN(const postgres::Result ever,
                   db_.Run("SELECT relnatts FROM pg_class WHERE oid = $1::regclass",
                           {postgres::TextParam(binding.table.name.quoted())}));
  return alter(ever.Int(0, 0));
}

absl::StatusOr<std::string> Router::Preview(const Record& record) {
  if (config_.For(record.partition->topic).ignores_tombstones() && record.is_tombstone()) return "";
  ASSIGN_OR_RETURN(const Key key, KeyFor(record));
  if (key.first->mode != Mode::kSql) return PreviewRow(key, record);
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  RETURN_IF_ERROR(db_.Run("BEGIN READ ONLY").status());
  StatementTarget statement(*key.first, context_);
  RETURN_IF_ERROR(statement.Describe(db_, catalog_));
  return statement.Preview(record);
}

absl::StatusOr<std::string> Router::PreviewRow(const Key& key, const Record& record) {
  const TableConfig& config = *key.first;
  if (!tables_.contains(key)) {
    bool exists = false;
    const absl::StatusOr<TableName> name = Locate(key, exists);
    RETURN_IF_ERROR(Blame(config, name.status()));
    if (!exists && !previewed_ddl_.contains(name->shown())) {
      if (record.is_tombstone()) return "";
      ASSIGN_OR_RETURN(const std::string create, NewTable(config, *name, {&record}));
      if (create.empty()) return MissingTable::Problem();
      previewed_ddl_.insert(name->shown());
      return absl::StrCat(create, "\n", Sketch(*name, record));
    }
    if (!exists) return Sketch(*name, record);
    ASSIGN_OR_RETURN(Table table, catalog_.Load(*name));
    RETURN_IF_ERROR(Blame(config, Bind(key, std::move(table)).status()));
  }
  TableTarget& target = *tables_[key];
  if (config.on_unknown_field != OnUnknownField::kAddColumn) return target.Preview(record);
  ASSIGN_OR_RETURN(const std::string alter, MissingColumns(target, {&record}));
  if (alter.empty()) return target.Preview(record);
  return absl::StrCat(previewed_ddl_.insert(alter).second ? alter + "\n" : "",
                      Sketch(target.binding().table.name, record));
}

absl::StatusOr<TableName> Router::Locate(const Key& key, bool& exists) {
  const TableConfig& config = *key.first;
  TableName wanted = key.second;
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

absl::StatusOr<TableTarget*> Router::Open(const Key& key, const TableName& name) {
  tables_.erase(key);
  ASSIGN_OR_RETURN(Table table, catalog_.Load(name));
  ASSIGN_OR_RETURN(const std::vector<std::string> signatures, catalog_.Pin({name}));
  if (signatures[0] != table.signature) {
    ASSIGN_OR_RETURN(table, catalog_.Load(name));
  }
  return Bind(key, std::move(table));
}

absl::StatusOr<TableTarget*> Router::Bind(const Key& key, Table table) {
  ASSIGN_OR_RETURN(Binding binding, Binding::Make(*key.first, context_, std::move(table)));
  return (tables_[key] =
              std::make_unique<TableTarget>(std::move(binding), context_, misleading_keys_))
      .get();
}

absl::Status Router::RunDdl(const std::string& sql) {
  context_.log.Info(sql);
  const absl::Status status = db_.Run(sql).status();
  // A duplicate in the catalog: another worker did the same at the same moment.
  if (db_.last_error().sqlstate == "23505" || db_.last_error().sqlstate == "42P07")
    return Unavailable(status.message());
  return IsBadData(status) ? NeedsOperator(status.message()) : status;
}

absl::StatusOr<std::vector<std::string>> Router::Check(absl::Span<const std::string> topics) {
  std::vector<std::string> notes;
  for (const auto& [topic, config] : config_.tables) {
    if (std::ranges::contains(topics, topic)) continue;
    notes.push_back(absl::StrCat("sink.tables has an entry for ", topic,
                                 ", which is not among the topics", Suggestion(topic, topics)));
  }
  std::set<Key> checked;
  for (const std::string& topic : topics) {
    const TableConfig& config = config_.For(topic);
    if (config.changes_schema() && !context_.ledger.create) {
      return NeedsOperator(
          "ledger.create false forbids all DDL, which sink.create and add_column need");
    }
    if (config.lacks_key_to_create() && !context_.is_replica)
      return NeedsOperator("sink.create needs sink.key for topic ", topic);
    if (config.mode != Mode::kSql && !config.table.is_per_topic()) continue;
    const Partition partition = {topic};
    ASSIGN_OR_RETURN(const Key key, KeyFor({.partition = &partition}));
    if (!checked.insert(key).second) continue;
    const absl::StatusOr<std::vector<std::string>> more = CheckOne(key);
    // Here a missing right is a wrong config. Only a right that is taken away later is an outage.
    if (IsBadData(more.status()) || db_.last_error().sqlstate == "42501")
      return NeedsOperator(more.status().message());
    RETURN_IF_ERROR(more.status());
    notes.append_range(*more);
  }
  return notes;
}

absl::StatusOr<std::vector<std::string>> Router::CheckOne(const Key& key) {
  const TableConfig& config = *key.first;
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  transaction_.QueueBegin();
  // It writes nothing. A worker may have to outwait a frozen one's lock; a command only reports it.
  db_.Queue(transaction_.OwnTimeouts());
  RETURN_IF_ERROR(
      db_.Run(absl::StrCat("SET LOCAL lock_timeout = ", context_.only_checking ? 3000 : 0))
          .status());
  if (config.mode == Mode::kSql) {
    StatementTarget statement(config, context_);
    RETURN_IF_ERROR(statement.Describe(db_, catalog_));
    RETURN_IF_ERROR(statement.Rehearse(db_));
    return std::vector<std::string>();
  }

  bool exists = false;
  ASSIGN_OR_RETURN(const TableName name, Locate(key, exists));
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
