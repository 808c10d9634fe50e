// Listing, making, changing and deleting connectors.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/hash.h"
#include "config/types.h"
#include "connector/api/context.h"
#include "connector/api/submission.h"
#include "connector/identity.h"

namespace oncesink::api {
namespace {

using cluster::DesiredConnectors;
using cluster::Target;
using config::Node;
using Names = Router::Names;

constexpr size_t kMostConnectors = 500;
constexpr absl::Duration kPatienceForKafka = absl::Seconds(10);

using Entry = DesiredConnectors::Entry;
using Rows = absl::StatusOr<std::vector<cluster::Row>>;

const Entry* EntryOf(const DesiredConnectors::Entries& connectors, const std::string& name) {
  const auto found = connectors.find(name);
  return found != connectors.end() ? &found->second : nullptr;
}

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
    return Tagged(Response::Of(ShowConfig(entry.definition->written, context_.desired.sinks())),
                  entry);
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
    return Store(request, std::string(absl::StripAsciiWhitespace(name->text)), *config, target);
  }

  Answer Replace(const Request& request, Names names) {
    RETURN_IF_ERROR(context_.RequireCluster(kInstead));
    ASSIGN_OR_RETURN(const Node config, BodyOf(request));
    if (config.Find("config") != nullptr)
      return BadData(R"(send the config itself here, with no "config" around it)");
    return Store(request, names[0], config, std::nullopt);
  }

  Answer Delete(const Request& request, Names names) {
    ASSIGN_OR_RETURN(const bool forgets, request.Flag("forget"));
    const absl::StatusOr<Entry> found = context_.Find(names[0]);
    if (forgets && absl::IsNotFound(found.status())) return Forget(names[0], found.status());
    ASSIGN_OR_RETURN(const Entry entry, found);
    RETURN_IF_ERROR(context_.RequireCluster(kInstead));
    RETURN_IF_ERROR(CheckNotFromFile(names[0], entry));
    RETURN_IF_ERROR(context_.change_turn.Run([&] -> Rows {
      ASSIGN_OR_RETURN(const Entry now, context_.Find(names[0]));
      RETURN_IF_ERROR(CheckUnchanged(request, names[0], &entry, &now));
      if (!forgets) return RowsToDelete(names[0], now);
      return std::vector<cluster::Row>{cluster::ConfigRow{names[0]}, cluster::TargetRow{names[0]}};
    }));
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
    return Tagged(Response::Of(InfoOf(name, entry, context_.cluster_state.reports()), status),
                  entry);
  }

  // It is made of the config as it is shown, so that nobody can try passwords against it.
  std::string TagOf(const Node& written, const std::string& revision) const {
    const Json shown = ShowConfig(written, context_.desired.sinks());
    return absl::StrCat("\"", ShortHash(revision + Dump(shown)), "\"");
  }

  std::string TagOf(const Entry* entry) const {
    return entry != nullptr ? TagOf(entry->definition->written, entry->revision) : "";
  }

  Response Tagged(Response response, const Entry& entry) const {
    response.headers["ETag"] = TagOf(&entry);
    return response;
  }

  // `found` is the connector as it was when the request came.
  absl::Status CheckUnchanged(const Request& request, const std::string& name, const Entry* found,
                              const Entry* now) const {
    const std::string tag = TagOf(now);
    const auto fits = [&](std::string_view wanted) {
      wanted = absl::StripAsciiWhitespace(wanted);
      // A proxy that compresses the answer marks its tag as weak, and a shell drops the quotes.
      absl::ConsumePrefix(&wanted, "W/");
      return now != nullptr &&
             (wanted == "*" || wanted == tag || absl::StrCat("\"", wanted, "\"") == tag);
    };
    const std::vector<std::string_view> wanted = absl::StrSplit(request.header("if-match"), ',');
    if (request.headers.contains("if-match") && std::ranges::none_of(wanted, fits)) {
      return absl::OutOfRangeError(absl::StrCat(
          "connector ", name, " is no longer the one of If-Match, so nothing was changed; read ",
          "its config again, and send the new ETag"));
    }
    if (TagOf(found) == tag) return absl::OkStatus();
    return absl::AlreadyExistsError(absl::StrCat(
        "another request has changed connector ", name, " at the same moment, so this one was ",
        "not stored; read its config, and send your change again"));
  }

  // Erases the config that is kept of a connector which was deleted earlier.
  Answer Forget(const std::string& name, const absl::Status& not_found) const {
    RETURN_IF_ERROR(context_.change_turn.Run([&] -> Rows {
      if (!context_.cluster_state.desired_state()->deleted.contains(name)) return not_found;
      return std::vector<cluster::Row>{cluster::TargetRow{name}};
    }));
    return Response::Empty(204);
  }

  // The config is kept, so that its ledger can still be found. The oldest makes room.
  std::vector<cluster::Row> RowsToDelete(const std::string& name, const Entry& entry) const {
    const cluster::DeletedConfig kept = {config::ToJson(entry.definition->written), absl::Now()};
    std::vector<cluster::Row> rows = {cluster::ConfigRow{name},
                                      cluster::TargetRow{.connector = name, .deleted = kept}};
    const std::shared_ptr<const cluster::DesiredState> state =
        context_.cluster_state.desired_state();
    if (state->deleted.size() >= kMostConnectors) {
      const auto age = [](const auto& deleted) { return deleted.second.deleted_at; };
      rows.emplace_back(
          cluster::TargetRow{std::ranges::min_element(state->deleted, {}, age)->first});
    }
    return rows;
  }

  // With `initial`, the connector must be new.
  Answer Store(const Request& request, const std::string& name, const Node& config,
               std::optional<Target> initial) {
    RETURN_IF_ERROR(At("name", config::CheckName(name)));
    RETURN_IF_ERROR(context_.cluster_state.Sync(kPatienceForKafka));
    const std::shared_ptr<const DesiredConnectors::Entries> found = context_.desired.entries();
    bool is_new = false;
    std::string tag;
    RETURN_IF_ERROR(context_.change_turn.Run([&] -> Rows {
      const std::shared_ptr<const DesiredConnectors::Entries> all = context_.desired.entries();
      const Entry* earlier = EntryOf(*all, name);
      is_new = earlier == nullptr;
      tag = TagOf(earlier);
      if (!is_new && initial)
        return absl::AlreadyExistsError(
            absl::StrCat("connector ", name, " exists already; change it with PUT /connectors/",
                         name, "/config"));
      if (!is_new) RETURN_IF_ERROR(CheckNotFromFile(name, *earlier));
      if (is_new && all->size() >= kMostConnectors)
        return BadData("a cluster may have ", kMostConnectors, " connectors at most");

      const Submission submission = Examine(config, name, *all, context_.desired);
      const std::string json = config::ToJson(submission.written);
      // Two requests that want the same lose nothing to each other.
      if (!is_new && submission.problems.empty() &&
          json == config::ToJson(earlier->definition->written))
        return std::vector<cluster::Row>();
      RETURN_IF_ERROR(CheckUnchanged(request, name, EntryOf(*found, name), earlier));
      if (!submission.problems.empty()) return BadData(absl::StrJoin(submission.problems, "; "));
      // The state comes first, so that no worker starts what is to be paused.
      std::vector<cluster::Row> rows;
      if (is_new) rows.emplace_back(cluster::TargetRow{name, initial.value_or(Target::kRunning)});
      const std::string revision = ShortHash(NewIdentity("change").seed);
      rows.emplace_back(cluster::ConfigRow{name, json, revision});
      tag = TagOf(submission.written, revision);
      return rows;
    }));
    ASSIGN_OR_RETURN(Response answer, Info(name, is_new ? 201 : 200));
    // Another change may have followed already, and its tag must not pass for that of this one.
    answer.headers["ETag"] = tag;
    return answer;
  }

  const Context& context_;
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
