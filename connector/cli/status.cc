// The command that shows how far a connector has got, and whether it runs.

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "connector/cli/commands.h"
#include "connector/cli/table.h"
#include "connector/repair/clients.h"
#include "connector/repair/views.h"
#include "connector/source/log_places.h"

namespace oncesink::cli {
namespace {

// A connector that has stopped before it had any partition has left no note. Its cause is still
// there.
absl::Status CheckCanStart(const ConnectorConfig& config, absl::Span<const Topic> topics,
                           Clients& clients) {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, clients.sink->ledger().Read());
  if (!state) {
    RETURN_IF_ERROR(clients.sink->Check(config.TopicsAtSink(NamesOf(topics))).status());
    return FirstPositions(config, topics, *clients.cluster).status();
  }
  RETURN_IF_ERROR(CheckRecipe(state->recipe, config.dedup.recipe()));
  return CheckAgainstLog(PositionsIn(*state, topics), topics, *clients.cluster);
}

absl::StatusOr<Json> ViewState(const ConnectorConfig& config, Clients& clients) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, WantedTopics(config, *clients.cluster));
  ASSIGN_OR_RETURN(const std::vector<Topic> topics, clients.cluster->Describe(names));
  ASSIGN_OR_RETURN(const Cluster::Members members, clients.cluster->CountMembers(config.group));
  ASSIGN_OR_RETURN(std::optional<StopNote> note,
                   clients.cluster->FindStopNote(config.group, PartitionsOf(topics)));
  const bool has_members = members.workers + members.others > 0;
  if (!note && !has_members) {
    const absl::Status status = CheckCanStart(config, topics, clients);
    if (OutcomeOf(status) == Outcome::kNeedsOperator) note = {.reason = config.Explain(status)};
  }
  if (!note) return Json{{"state", has_members ? "running" : "not running"}};
  return Json{{"state", "stopped"},
              {"reason", Presentable(note->reason)},
              {"stopped_at", note->at_ms > 0 ? Json(TimeText(note->at_ms)) : Json()}};
}

void PrintStatus(const ConnectorConfig& config, const Json& view) {
  const Json& partitions = view["partitions"];
  std::string headline = view["state"].is_null() ? "" : view["state"];
  if (partitions.empty()) headline = "has not run yet";
  if (!view["reason"].is_null()) {
    headline = absl::StrCat(view["stopped_at"].is_null()
                                ? (partitions.empty() ? "has not run yet, and cannot start"
                                                      : "stopped, and cannot start")
                                : "stopped at " + view["stopped_at"].get<std::string>(),
                            ": ", view["reason"].get<std::string>());
  }
  absl::PrintF("%s:%s%s\n", config.name, headline.empty() ? "" : " ", headline);
  if (partitions.empty()) return;
  std::vector<Row> rows(1);
  for (const auto& [name, value] : partitions[0].items())
    rows[0].push_back(absl::AsciiStrToUpper(name));
  for (const Json& partition : partitions) {
    Row& row = rows.emplace_back();
    for (const Json& value : partition) {
      row.push_back(value.is_string() ? Printable(value.get<std::string>(), 300)
                    : value.is_null() ? "-"
                                      : value.dump());
    }
  }
  PrintTable(rows);
  if (config.dedup.sharing() != ScopeKind::kPartition) {
    absl::PrintF(
        "With dedup.scope %s, one worker reads a whole scope and others stand by; scope partition "
        "spreads the work.\n",
        config.dedup.recipe().scope);
  }
}

}  // namespace

absl::Status Status(const ConnectorConfig& config, bool json) {
  ASSIGN_OR_RETURN(Clients clients, Clients::For(config, /*only_checking=*/true));
  absl::Status lag_problem;
  absl::StatusOr<Json> partitions =
      ViewPartitions(config, *clients.cluster, clients.sink->ledger(), lag_problem);
  if (!lag_problem.ok()) Log(config.name).Warning("lag is unknown: ", lag_problem.message());
  Json view = {{"connector", config.name}, {"scope", config.dedup.recipe().scope},
               {"state", nullptr},         {"reason", nullptr},
               {"stopped_at", nullptr},    {"partitions", partitions.value_or(Json::array())}};
  if (lag_problem.ok()) {
    const absl::StatusOr<Json> state = ViewState(config, clients);
    if (state.ok()) view.update(*state);
    if (!state.ok() && partitions.ok())
      Log(config.name).Warning("whether it runs is unknown: ", state.status().message());
  }
  // An outage of the sink may be the very reason.
  if (!partitions.ok() && !view["reason"].is_null())
    Complain(config.name, absl::StrCat("stopped: ", view["reason"].get<std::string>()));
  RETURN_IF_ERROR(partitions.status());
  if (json) {
    absl::PrintF("%s\n", Dump(view));
  } else {
    PrintStatus(config, view);
  }
  return absl::OkStatus();
}

}  // namespace oncesink::cli
