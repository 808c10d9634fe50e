#include "sinks/postgres/inspector.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "idempotency/ledger/postgres_transaction.h"
#include "sinks/table/items.h"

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
  if (tables_config_.For(record.topic()).ignores_tombstones() && record.is_tombstone()) return "";
  ASSIGN_OR_RETURN(const Route route, table::RouteOf(tables_config_, record));
  if (route.config->mode != Mode::kSql) return PreviewRow(route, record);
  const absl::Cleanup rollback = [this] { db_.Rollback(); };
  RETURN_IF_ERROR(db_.Run("BEGIN READ ONLY").status());
  ASSIGN_OR_RETURN(const StatementTypes types,
                   StatementTypes::Ask(*route.config, db_, targets_.catalog()));
  History history;
  return StatementTarget(*route.config, types, history, context_).Preview(record);
}

// Returns a definition with no table if that would first have to be made or altered. The statements
// for that are added to `ddl`, the first time.
absl::StatusOr<SharedDefinition> Inspector::Look(const Route& route, TargetCache::Records records,
                                                 std::string& ddl) {
  SharedDefinition definition = targets_.Known(route);
  if (definition == nullptr) {
    bool exists = false;
    const absl::StatusOr<TableName> name = targets_.Locate(route, exists);
    RETURN_IF_ERROR(table::Blame(route, name.status()));
    if (!exists) {
      const auto is_write = [](const Record* record) { return !record->is_tombstone(); };
      if (previewed_ddl_.contains(name->shown()) || std::ranges::none_of(records, is_write))
        return std::make_shared<const Definition>();
      ASSIGN_OR_RETURN(const std::vector<std::string> create,
                       targets_.NewTable(*route.config, *name, records));
      if (create.empty()) return MissingTableProblem();
      previewed_ddl_.insert(name->shown());
      absl::StrAppend(&ddl, absl::StrJoin(create, "\n"), "\n");
      return std::make_shared<const Definition>();
    }
    ASSIGN_OR_RETURN(Table table, targets_.catalog().Load(*name));
    const absl::StatusOr<SharedDefinition> bound = targets_.Bind(route, std::move(table));
    RETURN_IF_ERROR(table::Blame(route, bound.status()));
    definition = *bound;
  }
  ASSIGN_OR_RETURN(const std::string alter, targets_.MissingColumns(*definition->table, records));
  if (alter.empty()) return definition;
  if (previewed_ddl_.insert(alter).second) absl::StrAppend(&ddl, alter, "\n");
  return std::make_shared<const Definition>();
}

absl::StatusOr<std::string> Inspector::PreviewRow(const Route& route, const Record& record) {
  const TableConfig& config = *route.config;
  const std::array records = {&record};
  std::string ddl;
  ASSIGN_OR_RETURN(SharedDefinition definition,
                   Look(route, table::RowRecords(config, records).all(), ddl));
  if (!definition->table) {
    bool exists = false;
    ASSIGN_OR_RETURN(const TableName name, targets_.Locate(route, exists));
    if (!exists && !previewed_ddl_.contains(name.shown())) return "";
    return ddl + Sketch(name, record);
  }
  std::vector<SharedDefinition> children;
  bool needs_ddl = false;
  for (size_t i = 0; i < config.children.size(); ++i) {
    const table::RowRecords items(*definition->table, context_, config.children[i], records);
    ASSIGN_OR_RETURN(children.emplace_back(), Look(route.OfChild(i), items.all(), ddl));
    needs_ddl |= !children.back()->table && !items.all().empty();
  }
  if (needs_ddl) return ddl + Sketch(definition->table->table.name, record);
  if (definition->children.size() < children.size()) {
    const absl::StatusOr<SharedDefinition> family =
        targets_.Join(route, *definition->table, children);
    RETURN_IF_ERROR(table::Blame(route, family.status()));
    definition = *family;
  }
  Target& target = encoder_.TargetFor(route, definition);
  absl::StatusOr<std::string> row = target.Preview(record);
  for (const std::string& warning : target.TakeWarnings()) context_.log.Warning(warning);
  return row;
}

absl::StatusOr<std::vector<std::string>> Inspector::Check(absl::Span<const std::string> topics) {
  std::vector<std::string> notes;
  for (const auto& [topic, config] : tables_config_.by_topic) {
    if (std::ranges::contains(topics, topic) || context_.topics_vary) continue;
    notes.push_back(absl::StrCat("sink.tables has an entry for ", topic,
                                 ", which is not among the topics", Suggestion(topic, topics)));
  }
  // A table that no topic names can be checked whatever the steps make of them.
  std::vector<std::string> sample(topics.begin(), topics.end());
  if (context_.topics_vary && !tables_config_.base.table.has_holes() &&
      tables_config_.by_topic.empty() && tables_config_.base.children.empty())
    sample = {"any"};
  std::set<Route> checked;
  for (const std::string& topic : sample) {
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
    std::vector<Route> routes = {route};
    for (size_t i = 0; i < route.children.size(); ++i) routes.push_back(route.OfChild(i));
    if (config.for_tombstones != nullptr) routes.push_back({config.for_tombstones.get()});
    for (const Route& own : routes) {
      const absl::StatusOr<std::vector<std::string>> more = CheckOne(own);
      // Here a missing right is a wrong config. Only a right that is taken away later is an outage.
      if (IsBadData(more.status()) || db_.last_error().sqlstate == "42501")
        return NeedsOperator(more.status().message());
      RETURN_IF_ERROR(more.status());
      notes.append_range(*more);
    }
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
  for (const TableConfig& child : config.children)
    RETURN_IF_ERROR(table::ParentColumnsOf(binding, child).status());
  return CheckFitness(binding, context_.value_has_fields);
}

}  // namespace oncesink::postgres_sink
