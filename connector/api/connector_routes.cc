// Listing, making, changing and deleting connectors.

#include <algorithm>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "config/types.h"
#include "connector/api/context.h"
#include "connector/api/submission.h"

namespace oncesink::api {
namespace {

using cluster::DesiredConnectors;
using cluster::Target;
using config::Node;
using Names = Router::Names;

constexpr size_t kMostConnectors = 500;
constexpr absl::Duration kPatienceForChanges = absl::Seconds(10);

class ConnectorRoutes {
 public:
  explicit ConnectorRoutes(const Context& context) : context_(context) {}

  Answer List(const Request& request, Names /*names*/) {
    ASSIGN_OR_RETURN(const auto connectors, context_.Connectors());
    const auto [first, last] = request.query.equal_range("expand");
    const auto expands = [&](std::string_view part) {
      return std::any_of(first, last,
                         [&](const auto& parameter) { return parameter.second.contains(part); });
    };
    const std::vector<WorkerReport> reports = context_.cluster_state.reports();
    Json all = first == last ? Json::array() : Json::object();
    for (const auto& [name, entry] : *connectors) {
      if (first == last) {
        all.push_back(name);
      } else {
        all[name] = Json::object();
      }
      if (expands("info")) all[name]["info"] = InfoOf(name, entry, reports);
      if (expands("status")) all[name]["status"] = StatusOf(name, entry, reports);
    }
    return Response::Of(all);
  }

  Answer Get(const Request& /*request*/, Names names) { return Info(names[0], 200); }

  Answer GetConfig(const Request& /*request*/, Names names) {
    ASSIGN_OR_RETURN(const DesiredConnectors::Entry entry, context_.Find(names[0]));
    return Response::Of(ShowConfig(entry.definition->written, context_.desired.sinks()));
  }

  Answer GetTasks(const Request& /*request*/, Names names) {
    ASSIGN_OR_RETURN(const DesiredConnectors::Entry entry, context_.Find(names[0]));
    const Json info = InfoOf(names[0], entry, context_.cluster_state.reports());
    Json tasks = Json::array();
    for (const Json& id : info["tasks"]) tasks.push_back({{"id", id}, {"config", info["config"]}});
    return Response::Of(tasks);
  }

  Answer Create(const Request& request, Names /*names*/) {
    RETURN_IF_ERROR(context_.RequireCluster(kInstead));
    ASSIGN_OR_RETURN(const Node body, BodyOf(request));
    const Node* config = body.Find("config");
    if (config == nullptr || config->kind != Node::Kind::kObject)
      return BadData(R"(the body must be {"name": …, "config": {…}})");
    const Node* name = body.Find("name") != nullptr ? body.Find("name") : config->Find("name");
    if (name == nullptr) return BadData("name: is required");
    ASSIGN_OR_RETURN(const Target target, InitialState(body));
    return Store(std::string(absl::StripAsciiWhitespace(name->text)), *config, target);
  }

  Answer Replace(const Request& request, Names names) {
    RETURN_IF_ERROR(context_.RequireCluster(kInstead));
    ASSIGN_OR_RETURN(Node config, BodyOf(request));
    if (config.Find("config") != nullptr)
      return BadData(R"(send the config itself here, with no "config" around it)");
    return Store(names[0], std::move(config), std::nullopt);
  }

  Answer Delete(const Request& /*request*/, Names names) {
    ASSIGN_OR_RETURN(const DesiredConnectors::Entry entry, context_.Find(names[0]));
    RETURN_IF_ERROR(context_.RequireCluster(kInstead));
    RETURN_IF_ERROR(CheckNotFromFile(names[0], entry));
    RETURN_IF_ERROR(
        context_.cluster_state.Post({cluster::ConfigRow{names[0]}, cluster::TargetRow{names[0]}}));
    return Response::Empty(204);
  }

 private:
  static constexpr std::string_view kInstead = "change the file and start the worker again";

  static absl::StatusOr<Target> InitialState(const Node& body) {
    const Node* state = body.Find("initial_state");
    if (state == nullptr) return Target::kRunning;
    config::Problems problems;
    const config::Allowance nothing;
    const std::optional<Target> target = config::Choice<Target>({"RUNNING", "PAUSED", "STOPPED"})
                                             .parse({*state, "initial_state", problems, &nothing});
    if (!target) return BadData(problems.front());
    return *target;
  }

  static absl::Status CheckNotFromFile(const std::string& name,
                                       const DesiredConnectors::Entry& entry) {
    if (!entry.definition->is_from_file) return absl::OkStatus();
    return Denied("connector ", name, " comes from the worker's file; ", kInstead);
  }

  Json InfoOf(const std::string& name, const DesiredConnectors::Entry& entry,
              absl::Span<const WorkerReport> reports) const {
    const Json status = StatusOf(name, entry, reports);
    Json tasks = Json::array();
    for (const Json& task : status["tasks"])
      tasks.push_back({{"connector", name}, {"task", task["id"]}});
    return {{"name", name},
            {"config", ShowConfig(entry.definition->written, context_.desired.sinks())},
            {"tasks", tasks},
            {"type", "sink"}};
  }

  Answer Info(const std::string& name, int status) const {
    ASSIGN_OR_RETURN(const DesiredConnectors::Entry entry, context_.Find(name));
    return Response::Of(InfoOf(name, entry, context_.cluster_state.reports()), status);
  }

  // With `initial`, the connector must be new.
  Answer Store(const std::string& name, Node config, std::optional<Target> initial) {
    RETURN_IF_ERROR(At("name", config::CheckName(name)));
    const std::unique_lock lock(changing_, absl::ToChronoMilliseconds(kPatienceForChanges));
    if (!lock) return Unavailable("another change is still waiting for Kafka");
    RETURN_IF_ERROR(context_.cluster_state.Sync(kPatienceForChanges));
    const std::shared_ptr<const DesiredConnectors::Entries> connectors = context_.desired.entries();
    const auto earlier = connectors->find(name);
    const bool is_new = earlier == connectors->end();
    if (!is_new && initial)
      return absl::AlreadyExistsError(absl::StrCat(
          "connector ", name, " exists already; change it with PUT /connectors/", name, "/config"));
    if (!is_new) RETURN_IF_ERROR(CheckNotFromFile(name, earlier->second));
    if (is_new && connectors->size() >= kMostConnectors)
      return BadData("a cluster may have ", kMostConnectors, " connectors at most");

    const Submission submission = Examine(std::move(config), name, *connectors, context_.desired);
    if (!submission.problems.empty()) return BadData(absl::StrJoin(submission.problems, "; "));
    // The state comes first, so that no worker starts what is to be paused.
    std::vector<cluster::Row> rows;
    if (is_new) rows.emplace_back(cluster::TargetRow{name, initial.value_or(Target::kRunning)});
    rows.emplace_back(cluster::ConfigRow{name, config::ToJson(submission.written)});
    RETURN_IF_ERROR(context_.cluster_state.Post(std::move(rows)));
    return Info(name, is_new ? 201 : 200);
  }

  const Context& context_;
  std::timed_mutex changing_;
};

}  // namespace

void AddConnectorRoutes(const Context& context, Router& router) {
  const auto routes = std::make_shared<ConnectorRoutes>(context);
  router.Add("GET", "/connectors", std::bind_front(&ConnectorRoutes::List, routes));
  router.Add("POST", "/connectors", std::bind_front(&ConnectorRoutes::Create, routes));
  router.Add("GET", "/connectors/*", std::bind_front(&ConnectorRoutes::Get, routes));
  router.Add("DELETE", "/connectors/*", std::bind_front(&ConnectorRoutes::Delete, routes));
  router.Add("GET", "/connectors/*/config", std::bind_front(&ConnectorRoutes::GetConfig, routes));
  router.Add("PUT", "/connectors/*/config", std::bind_front(&ConnectorRoutes::Replace, routes));
  router.Add("GET", "/connectors/*/tasks", std::bind_front(&ConnectorRoutes::GetTasks, routes));
}

}  // namespace oncesink::api
