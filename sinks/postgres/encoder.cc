#include "sinks/postgres/encoder.h"

#include "sinks/postgres/family_target.h"
#include "sinks/postgres/items_target.h"
#include "sinks/postgres/table_target.h"

namespace oncesink::postgres_sink {
namespace {

// Records may name any number of tables.
constexpr size_t kMaxCachedTargets = 2000;

// Stands in for a table that `create` has not been able to make from any record yet.
class MissingTable final : public Target {
 public:
  using Target::Target;

  bool Ignores(const Record& record) const override { return record.is_tombstone(); }
  absl::Status Build(const Record&, Row&, Cells&) override { return MissingTableProblem(); }
  std::string KeyOf(const Row&, const Cells&) const override { return ""; }
  absl::StatusOr<std::string> Preview(const Record&) override { return MissingTableProblem(); }
};

}  // namespace

std::unique_ptr<Target> MakeTarget(const table::Route& route, const Definition& definition,
                                   const SinkContext& context,
                                   table::MisleadingKeys& misleading_keys) {
  History& history = definition.history;
  if (!definition.children.empty())
    return std::make_unique<FamilyTarget>(definition, context, misleading_keys);
  if (definition.table && route.config->each)
    return std::make_unique<ItemsTarget>(definition, context, misleading_keys);
  if (definition.table)
    return std::make_unique<TableTarget>(*definition.table, history, context, misleading_keys);
  if (definition.statement)
    return std::make_unique<StatementTarget>(*route.config, *definition.statement, history,
                                             context);
  return std::make_unique<MissingTable>(history);
}

Target& Encoder::TargetFor(const table::Route& route, const SharedDefinition& definition) {
  Entry& entry = targets_[route];
  if (entry.definition == definition) return *entry.target;
  entry.target = MakeTarget(route, *definition, context_, misleading_keys_);
  entry.definition = definition;
  return *entry.target;
}

std::vector<Target*> Encoder::Assign(const Batch& batch, const Verdicts& verdicts,
                                     const table::WritesByRoute& writes,
                                     const Definitions& definitions, const Findings& findings) {
  if (targets_.size() > kMaxCachedTargets) targets_.clear();
  // What an earlier encoding has learned may be of columns that were out of date.
  misleading_keys_ = findings.misleading_keys();
  keys_known_at_start_ = misleading_keys_.size();

  std::vector<Target*> assigned(batch.arrivals.size());
  for (const auto& [route, definition] : definitions) {
    Target& target = TargetFor(route, definition);
    target.OnNewBatch();
    for (const size_t i : writes.at(route)) assigned[i] = &target;
  }
  // A copy becomes a write if the one before it is rejected. It may go ahead in this commit only
  // if that needs no more from the catalog.
  for (size_t i = 0; i < verdicts.size(); ++i) {
    if (verdicts[i] != Verdict::kDuplicate || !verdicts.copy_before(i)) continue;
    const absl::StatusOr<table::Route> route = table::RouteOf(config_, batch.record(i));
    if (route.ok() && !route->config->changes_schema() && definitions.contains(*route))
      assigned[i] = targets_.at(*route).target.get();
  }
  return assigned;
}

// Findings only grow.
bool Encoder::Knows(const Findings& findings) const {
  return findings.misleading_keys().size() == keys_known_at_start_;
}

void Encoder::Confirm(const Definitions& definitions, Findings& findings) {
  findings.Add(misleading_keys_);
  for (const auto& [route, definition] : definitions) {
    for (const std::string& warning : TargetFor(route, definition).TakeWarnings()) {
      if (findings.IsNews(warning)) context_.log.Warning(warning);
    }
  }
}

EncoderPool::Lease EncoderPool::Take() {
  const auto give_back = [spares = spares_](Encoder* encoder) {
    const absl::MutexLock lock(spares->mutex);
    spares->encoders.emplace_back(encoder);
  };
  const absl::MutexLock lock(spares_->mutex);
  std::vector<std::unique_ptr<Encoder>>& encoders = spares_->encoders;
  if (encoders.empty()) encoders.push_back(std::make_unique<Encoder>(config_, context_));
  Lease lease(encoders.back().release(), give_back);
  encoders.pop_back();
  return lease;
}

}  // namespace oncesink::postgres_sink
