#include "sinks/clickhouse/tables.h"

#include "absl/strings/match.h"
#include "sinks/clickhouse/ddl.h"
#include "sinks/clickhouse/safety.h"

namespace oncesink::clickhouse_sink {
namespace {

// Records may name any number of tables.
constexpr size_t kMostTablesKnown = 2000;

}  // namespace

bool CreatesReplacing(const table::TableConfig& config, bool is_replica) {
  return config.version || config.soft_delete ||
         config.on_tombstone.value_or(is_replica ? table::OnTombstone::kDelete
                                                 : table::OnTombstone::kIgnore) ==
             table::OnTombstone::kDelete;
}

std::shared_ptr<const Binding> TableCache::Recall(const table::Route& route) const {
  const absl::MutexLock lock(mutex_);
  const auto found = known_.find(route);
  return found != known_.end() ? found->second : nullptr;
}

absl::StatusOr<Sighting> TableCache::Look(const table::Route& route) {
  ASSIGN_OR_RETURN(const ServerFacts* facts, server_.Facts());
  Sighting now = {route.name, Recall(route)};
  if (now.name.schema.empty()) now.name.schema = facts->database;
  ASSIGN_OR_RETURN(std::optional<Reach> reach,
                   LoadReach(server_, now.name, now.binding ? &now.binding->reach : nullptr));
  if (!reach) return Sighting{now.name};
  now.reach = *std::move(reach);
  if (now.binding != nullptr && now.binding->definition_hash == DefinitionHash(now.reach))
    return now;

  RETURN_IF_ERROR(CheckTokensWork(now.reach));
  absl::StatusOr<std::shared_ptr<const Binding>> binding =
      Binding::Make(*route.config, context_, now.reach);
  RETURN_IF_ERROR(table::Blame(route, binding.status()));
  const absl::MutexLock lock(mutex_);
  if (known_.size() >= kMostTablesKnown) known_.clear();
  now.binding = known_[route] = *std::move(binding);
  return now;
}

absl::StatusOr<std::string> TableCache::ChangeFor(const table::Route& route, const Sighting& now,
                                                  absl::Span<const Record* const> records) const {
  table::TableConfig config = now.binding != nullptr ? now.binding->config : *route.config;
  if (now.binding != nullptr ? config.on_unknown_field != table::OnUnknownField::kAddColumn
                             : !config.create)
    return "";
  if (now.binding != nullptr) config.create = false;
  if (now.binding == nullptr &&
      !CreatesReplacing(config, context_.is_replica && !context_.keeps_history))
    config.mode = table::Mode::kInsert;
  table::NewColumns wanted(
      config, now.binding != nullptr ? now.binding->columns.size() : 0,
      [&](std::string_view name) { return config.store->check_name(name).ok(); });
  const auto has_column = [&](std::string_view name) {
    return now.binding != nullptr &&
           (!now.binding->mapping.Candidates(name).empty() || now.binding->nested.contains(name));
  };
  for (const Record* record : records) RETURN_IF_ERROR(wanted.Observe(*record, has_column));

  if (now.binding != nullptr) {
    const std::vector<table::NewColumn> columns = wanted.ToAdd();
    return columns.empty() ? "" : AddColumnsSql(now.name, columns);
  }
  table::NewTable table = wanted.ToCreate();
  if (table.columns.empty()) return "";
  if (config.mode == table::Mode::kUpsert && table.key.empty())
    return NeedsOperator("the records for table ", now.name.shown(),
                         " have no key with fields to sort it by; set sink.order_by, or to only "
                         "append, set sink.on_tombstone to ignore");
  return CreateTableSql(now.name, config, std::move(table));
}

absl::StatusOr<Sighting> TableCache::Provide(const table::Route& route,
                                             absl::Span<const Record* const> records) {
  ASSIGN_OR_RETURN(Sighting now, Look(route));
  // Another worker may make the table first, from records with other fields.
  for (int round = 0; round < 2; ++round) {
    ASSIGN_OR_RETURN(const std::string sql, ChangeFor(route, now, records));
    if (sql.empty()) break;
    RETURN_IF_ERROR(server_.Run(sql));
    context_.log.Info("has run: ", sql);
    ASSIGN_OR_RETURN(now, Look(route));
  }
  return now;
}

// A table is also missing for a moment while it is replaced, so the connector waits for it.
absl::Status TableCache::Missing(const table::Route& route, const Sighting& sighting) {
  const std::string problem = absl::StrCat("table ", sighting.name.shown(), " does not exist");
  if (route.config->create)
    return BadData(problem, ", and the record has no key or no field to create it from");
  if (route.is_named_by_record) return BadData(problem);
  return Unavailable(problem, ", or this user may not see it; create it, or set sink.create");
}

}  // namespace oncesink::clickhouse_sink
