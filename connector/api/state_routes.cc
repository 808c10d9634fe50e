// A connector's status, and pausing, resuming and restarting it.

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "connector/api/context.h"

namespace oncesink::api {
namespace {

using cluster::DesiredConnectors;
using cluster::Target;
using Names = Router::Names;

// Connect's states are a closed set. Monitors take any but RUNNING for a fault, which a standby and
// an outage that is being waited out are not.
std::string_view ConnectsName(RunState state) {
  switch (state) {
    case RunState::kPaused:
      return "PAUSED";
    case RunState::kStopped:
      return "STOPPED";
    case RunState::kRestarting:
      return "RESTARTING";
    case RunState::kFailed:
      return "FAILED";
    default:
      return "RUNNING";
  }
}

Json StateOf(const Placement& placement) {
  Json state = {{"state", ConnectsName(placement.report.state)}, {"worker_id", placement.worker}};
  if (placement.report.has_trouble()) state["trace"] = placement.report.last_error;
  return state;
}

Answer GetStatus(const Context& context, const Request& /*request*/, Names names) {
  ASSIGN_OR_RETURN(const DesiredConnectors::Entry entry, context.Find(names[0]));
  return Response::Of(StatusOf(names[0], entry, context.cluster_state.reports()));
}

absl::StatusOr<Json> FindTask(const Context& context, Names names) {
  ASSIGN_OR_RETURN(const DesiredConnectors::Entry entry, context.Find(names[0]));
  const Json tasks = StatusOf(names[0], entry, context.cluster_state.reports())["tasks"];
  if (size_t id = 0; absl::SimpleAtoi(names[1], &id) && id < tasks.size()) return tasks[id];
  return absl::NotFoundError(
      absl::StrCat("connector ", names[0], " has no task ", Quoted(names[1])));
}

Answer GetTaskStatus(const Context& context, const Request& /*request*/, Names names) {
  ASSIGN_OR_RETURN(const Json task, FindTask(context, names));
  return Response::Of(task);
}

Answer SetTarget(const Context& context, Target target, const Request& /*request*/, Names names) {
  RETURN_IF_ERROR(context.Find(names[0]).status());
  RETURN_IF_ERROR(context.change_turn.Run([&] -> absl::StatusOr<std::vector<cluster::Row>> {
    // Once the connector is deleted, the row holds its last config.
    RETURN_IF_ERROR(context.Find(names[0]).status());
    return std::vector<cluster::Row>{cluster::TargetRow{names[0], target}};
  }));
  return Response::Empty(target == Target::kStopped ? 204 : 202);
}

Answer Restart(const Context& context, const Request& request, Names names) {
  ASSIGN_OR_RETURN(const bool with_tasks, request.Flag("includeTasks"));
  ASSIGN_OR_RETURN(const bool only_failed, request.Flag("onlyFailed"));
  ASSIGN_OR_RETURN(const DesiredConnectors::Entry entry, context.Find(names[0]));
  std::vector<WorkerReport> reports = context.cluster_state.reports();
  RETURN_IF_ERROR(context.cluster_state.Post({cluster::RestartRow{names[0], only_failed}}));
  if (!with_tasks && !only_failed) return Response::Empty(204);
  for (WorkerReport& worker : reports) {
    const auto found = worker.connectors.find(names[0]);
    if (found == worker.connectors.end() || entry.target != Target::kRunning) continue;
    if (RunState& state = found->second.state; !only_failed || state == RunState::kFailed)
      state = RunState::kRestarting;
  }
  return Response::Of(StatusOf(names[0], entry, reports), 202);
}

// The tasks of one worker start and end together.
Answer RestartTask(const Context& context, const Request& /*request*/, Names names) {
  ASSIGN_OR_RETURN(const Json task, FindTask(context, names));
  RETURN_IF_ERROR(
      context.cluster_state.Post({cluster::RestartRow{names[0], false, task["worker_id"]}}));
  return Response::Empty(204);
}

}  // namespace

Json StatusOf(const std::string& name, const DesiredConnectors::Entry& entry,
              absl::Span<const WorkerReport> reports) {
  std::vector<Placement> placements = PlacementsOf(name, reports);
  Json tasks = Json::array();
  for (const Placement& placement : placements) {
    for (int64_t i = 0; i < placement.report.tasks && placement.report.state != RunState::kStopped;
         ++i) {
      Json& task = tasks.emplace_back(Json{{"id", tasks.size()}});
      task.update(StateOf(placement));
    }
  }
  // A place that has failed, or has not yet done as it was told, speaks for all.
  const auto rank = [&](const Placement& placement) {
    const RunState state = placement.report.state;
    const bool rests = state == RunState::kPaused || state == RunState::kStopped;
    return std::pair(state == RunState::kFailed || rests == (entry.target == Target::kRunning),
                     state);
  };
  const Json connector = placements.empty()
                             ? Json{{"state", "UNASSIGNED"}, {"worker_id", reports.front().name}}
                             : StateOf(std::ranges::max(placements, {}, rank));
  return {{"name", name}, {"connector", connector}, {"tasks", tasks}, {"type", "sink"}};
}

void AddStateRoutes(const Context& context, Router& router) {
  router.Add("GET", "/connectors/*/status", context.Bind(GetStatus));
  router.Add("PUT", "/connectors/*/pause", context.Bind(SetTarget, Target::kPaused));
  router.Add("PUT", "/connectors/*/resume", context.Bind(SetTarget, Target::kRunning));
  router.Add("PUT", "/connectors/*/stop", context.Bind(SetTarget, Target::kStopped));
  router.Add("POST", "/connectors/*/restart", context.Bind(Restart));
  router.Add("GET", "/connectors/*/tasks/*/status", context.Bind(GetTaskStatus));
  router.Add("POST", "/connectors/*/tasks/*/restart", context.Bind(RestartTask));
}

}  // namespace oncesink::api
