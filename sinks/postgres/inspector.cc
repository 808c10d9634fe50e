#include "sinks/postgres/inspector.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/text.h"
#include "idempotency/ledger/postgres_transaction.h"

namespace oncesink::postgres_sink {
namespace {

// This is the preview for columns that do not exist yet.
std::string Sketch(const TableName& table, const Record& record) {
  std::string text = record.is_tombstone()
                         ? absl::StrCat("delete from ", table.shown(), " by the key ")
                         : absl::StrCat("write into ", table.shown(), " from ");
  AppendJson(record.is_tombstone() ? record.key : record.value, text);
  return text;
}

}  // namespace

absl::StatusOr<std::string> Inspector::Preview(const Record& record) {
  if (tables_config_.For(record.partition->topic).ignores_tombstones() && record.is_tombstone())
    return "";
  ASSIGN_OR_RETURN(const Route route, table::RouteOf(tables_config_, record));
  if (route.config->mode != Mode::kSql) return PreviewRow(route, record);
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  RETURN_IF_ERROR(db_.Run("BEGIN READ ONLY").status());
  ASSIGN_OR_RETURN(const StatementTypes types,
                   StatementTypes::Ask(*route.config, db_, targets_.catalog()));
  History history;
  return StatementTarget(*route.config, types, history, context_).Preview(record);
}

absl::StatusOr<std::string> Inspector::PreviewRow(const Route& route, const Record& record) {
  const TableConfig& config = *route.config;
  if (targets_.Known(route) == nullptr) {
    bool exists = false;
    const absl::StatusOr<TableName> name = targets_.Locate(route, exists);
    RETURN_IF_ERROR(table::Blame(config, name.status()));
    if (!exists && !previewed_ddl_.contains(name->shown())) {
      if (record.is_tombstone()) return "";
      ASSIGN_OR_RETURN(const std::string create, targets_.NewTable(config, *name, {&record}));
      if (create.empty()) return MissingTableProblem();
      previewed_ddl_.insert(name->shown());
      return absl::StrCat(create, "\n", Sketch(*name, record));
    }
    if (!exists) return Sketch(*name, record);
    ASSIGN_OR_RETURN(Table table, targets_.catalog().Load(*name));
    RETURN_IF_ERROR(table::Blame(config, targets_.Bind(route, std::move(table)).status()));
  }
  const SharedDefinition definition = targets_.Known(route);
  if (config.on_unknown_field == OnUnknownField::kAddColumn) {
    ASSIGN_OR_RETURN(const std::string alter,
                     targets_.MissingColumns(*definition->table, {&record}));
    if (!alter.empty()) {
      return absl::StrCat(previewed_ddl_.insert(alter).second ? alter + "\n" : "",
                          Sketch(definition->table->table.name, record));
    }
  }
  Target& target = encoder_.TargetFor(route, definition);
  absl::StatusOr<std::string> row = target.Preview(record);
  for (const std::string& warning : target.TakeWarnings()) context_.log.Warning(warning);
  return row;
}

absl::StatusOr<std::vector<std::string>> Inspector::Check(absl::Span<const std::string> topics) {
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

absl::StatusOr<std::vector<std::string>> Inspector::CheckOne(const Route& route) {
  const TableConfig& config = *route.config;
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  PostgresTransaction transaction(db_, context_.ledger);
  transaction.QueueBegin();
  // It writes nothing. A worker may have to outwait a frozen one's lock; a command only reports it.
  db_.Queue(transaction.OwnTimeouts());
  RETURN_IF_ERROR(
      db_.Run(absl::StrCat("SET LOCAL lock_timeout = ", context_.only_checking ? 3000 : 0))
          .status());
  if (config.mode == Mode::kSql) {
    ASSIGN_OR_RETURN(const StatementTypes types,
                     StatementTypes::Ask(config, db_, targets_.catalog()));
    RETURN_IF_ERROR(Rehearse(config, types, db_));
    return std::vector<std::string>();
  }

  bool exists = false;
  ASSIGN_OR_RETURN(const TableName name, targets_.Locate(route, exists));
  if (!exists) {
    ASSIGN_OR_RETURN(const bool allowed, targets_.catalog().CanCreateIn(name.schema));
    if (!allowed)
      return NeedsOperator("cannot create ", name.shown(),
                           ": the schema is missing, or this role lacks CREATE on it");
    return std::vector<std::string>();
  }
  ASSIGN_OR_RETURN(Table table, targets_.catalog().Load(name));
  ASSIGN_OR_RETURN(const Binding binding, Binding::Make(config, context_, std::move(table)));
  return CheckFitness(binding, context_.value_has_fields);
}

}  // namespace oncesink::postgres_sink
