// The routes about the worker itself: its version, probes, metrics and log level.

#include <future>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "connector/api/context.h"
#include "connector/api/metrics.h"
#include "connector/api/submission.h"

namespace oncesink::api {
namespace {

using Names = Router::Names;

// Tools read it as Kafka's, to tell which routes there are.
constexpr std::string_view kConnectVersion = "3.7.0";
constexpr std::array<std::string_view, 4> kConnectsLevels = {"DEBUG", "INFO", "WARN", "ERROR"};

// Asks for the ID of the Kafka cluster without holding up a request for long.
class ClusterIdCache {
 public:
  explicit ClusterIdCache(const WorkerConfig& config)
      : admin_(
            {kafka::BrokersOf(config.kafka).empty() ? config.connectors.at(0).kafka : config.kafka,
             Log()},
            never_) {}

  Json Get() {
    const absl::MutexLock lock(mutex_);
    if (!id_.empty()) return id_;
    const bool begins = !asking_.valid();
    if (begins) asking_ = std::async(std::launch::async, [this] { return Ask().value_or(""); });
    if (asking_.wait_for(std::chrono::seconds(begins ? 2 : 0)) == std::future_status::ready)
      id_ = asking_.get();
    return id_.empty() ? Json() : Json(id_);
  }

 private:
  absl::StatusOr<std::string> Ask() {
    ASSIGN_OR_RETURN(kafka::Admin * admin, admin_.Get());
    return admin->ClusterId();
  }

  const std::atomic<bool> never_ = false;
  kafka::LazyAdmin admin_;
  absl::Mutex mutex_;
  std::string id_ ABSL_GUARDED_BY(mutex_);
  std::future<std::string> asking_ ABSL_GUARDED_BY(mutex_);
};

Answer GetRoot(const Context& context, const std::shared_ptr<ClusterIdCache>& id,
               const Request& request, Names /*names*/) {
  if (request.header("sec-fetch-dest") == "document")
    return Response{.status = 302, .headers = {{"Location", "ui"}}};
  return Response::Of({{"version", kConnectVersion},
                       {"commit", "oncesink-" + context.version},
                       {"kafka_cluster_id", id->Get()}});
}

Response Verdict(std::string_view problem) {
  return {problem.empty() ? 200 : 503, "text/plain; charset=utf-8",
          absl::StrCat(problem.empty() ? "ok" : problem, "\n")};
}

Answer GetHealth(const Context& context, const Request& /*request*/, Names /*names*/) {
  return Verdict(context.worker.is_alive() ? "" : "the worker's loop is stuck");
}

// It needs no token, so it names neither connectors nor errors.
Answer GetReadiness(const Context& context, const Request& /*request*/, Names /*names*/) {
  if (context.worker.is_stopping()) return Verdict("stopping");
  if (!context.worker.has_begun())
    return Verdict(context.cluster_state.is_shared() ? "reading the cluster's topic" : "starting");
  RunState worst = RunState::kStandby;
  for (const auto& [name, report] : context.cluster_state.own_report().connectors)
    worst = std::max(worst, report.state);
  return Verdict(
      worst <= RunState::kPaused ? "" : absl::StrCat("a connector's state is ", NameOf(worst)));
}

Answer GetMetrics(const Context& context, const Request& /*request*/, Names /*names*/) {
  return Response{200, "text/plain; version=0.0.4; charset=utf-8",
                  RenderMetrics(context.ledger_watch.OwnReport(), context.version)};
}

Json LoggerJson() {
  const auto [least, set_at] = CurrentLogSetting();
  return {{"level", kConnectsLevels.at(std::to_underlying(least))},
          {"last_modified", set_at ? Json(absl::ToUnixMillis(*set_at)) : Json()}};
}

absl::Status CheckLogger(const std::string& name) {
  return absl::AsciiStrToLower(name) == "root" ? absl::OkStatus()
                                               : absl::NotFoundError("the only logger is root");
}

Answer GetLoggers(const Request& /*request*/, Names names) {
  if (names.empty()) return Response::Of({{"root", LoggerJson()}});
  RETURN_IF_ERROR(CheckLogger(names[0]));
  return Response::Of(LoggerJson());
}

Answer SetLogger(const Context& context, const Request& request, Names names) {
  RETURN_IF_ERROR(CheckLogger(names[0]));
  ASSIGN_OR_RETURN(const config::Node body, BodyOf(request));
  std::string name =
      absl::AsciiStrToUpper(body.Find("level") != nullptr ? body.Find("level")->text : "");
  name = name == "TRACE" ? "DEBUG" : name == "WARNING" ? "WARN" : name == "FATAL" ? "ERROR" : name;
  const auto* found = std::ranges::find(kConnectsLevels, name);
  if (found == kConnectsLevels.end())
    return BadData("level: must be one of ", absl::StrJoin(kConnectsLevels, ", "));
  const auto level = static_cast<LogLevel>(found - kConnectsLevels.begin());
  if (const auto scope = request.query.find("scope");
      scope != request.query.end() && absl::AsciiStrToLower(scope->second) == "cluster") {
    RETURN_IF_ERROR(context.cluster_state.Post({cluster::LogLevelRow{level}}));
    return Response::Empty(204);
  }
  SetLogLevel(level);
  return Response::Of(Json::array({"root"}));
}

}  // namespace

void AddWorkerRoutes(const Context& context, Router& router) {
  router.Add("GET", "/",
             context.Bind(GetRoot, std::make_shared<ClusterIdCache>(context.desired.config())));
  router.Add("GET", "/healthz", context.Bind(GetHealth));
  router.Add("GET", "/readyz", context.Bind(GetReadiness));
  router.Add("GET", "/metrics", context.Bind(GetMetrics));
  router.Add("GET", "/admin/loggers", GetLoggers);
  router.Add("GET", "/admin/loggers/*", GetLoggers);
  router.Add("PUT", "/admin/loggers/*", context.Bind(SetLogger));
}

}  // namespace oncesink::api
