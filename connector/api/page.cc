#include "connector/api/page.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "connector/api/submission.h"

namespace oncesink::api {
namespace {

constexpr size_t kPoints = 300;

#ifdef __clang__
#pragma clang diagnostic ignored "-Wc23-extensions"
#endif

constexpr unsigned char kHtml[] = {
#embed "ui/index.html"
};
constexpr unsigned char kPageScript[] = {
#embed "ui/page.js"
};
constexpr unsigned char kDomScript[] = {
#embed "ui/dom.js"
};
constexpr unsigned char kClientScript[] = {
#embed "ui/client.js"
};
constexpr unsigned char kOverviewScript[] = {
#embed "ui/overview.js"
};
constexpr unsigned char kConnectorScript[] = {
#embed "ui/connector.js"
};
constexpr unsigned char kLettersScript[] = {
#embed "ui/letters.js"
};
constexpr unsigned char kTraceScript[] = {
#embed "ui/trace.js"
};
constexpr unsigned char kChartScript[] = {
#embed "ui/chart.js"
};
constexpr unsigned char kDialogScript[] = {
#embed "ui/dialog.js"
};
constexpr unsigned char kStyle[] = {
#embed "ui/page.css"
};
constexpr unsigned char kIcon[] = {
#embed "ui/icon.svg"
};

Router::Handler Asset(absl::Span<const unsigned char> bytes, std::string_view type) {
  return [=](const Request&, Router::Names) {
    return Response{200, absl::StrCat(type, "; charset=utf-8"), {bytes.begin(), bytes.end()}};
  };
}

// The page's reader is in no known folder, and will paste this into a shell.
std::string CommandTargetOf(const std::string& name, const std::string& file) {
  std::error_code ignored;
  const std::string path = std::filesystem::absolute(file, ignored).lexically_normal();
  return absl::StrCat(ShellWord(path), " --connector ", name);
}

Json PlacementJson(const Placement& placement) {
  const ConnectorReport& report = placement.report;
  Json json = {{"worker", placement.worker}, {"state", NameOf(report.state)}};
  if (!report.last_error.empty())
    json["error"] = {{"text", report.last_error},
                     {"at", absl::ToUnixMillis(report.last_error_at)},
                     {"until", absl::ToUnixMillis(report.last_error_until)},
                     {"is_current", report.has_trouble()}};
  return json;
}

}  // namespace

void Page::AddRoutes(Router& router) {
  // The page's links are relative, so that it also works behind a proxy that adds to the path.
  router.Add("GET", "/ui",
             [html = Asset(kHtml, "text/html")](const Request& request, Router::Names names) {
               return request.ends_with_slash
                          ? Response{.status = 302, .headers = {{"Location", "../ui"}}}
                          : html(request, names);
             });
  router.Add("GET", "/ui/page.js", Asset(kPageScript, "text/javascript"));
  router.Add("GET", "/ui/dom.js", Asset(kDomScript, "text/javascript"));
  router.Add("GET", "/ui/client.js", Asset(kClientScript, "text/javascript"));
  router.Add("GET", "/ui/overview.js", Asset(kOverviewScript, "text/javascript"));
  router.Add("GET", "/ui/connector.js", Asset(kConnectorScript, "text/javascript"));
  router.Add("GET", "/ui/letters.js", Asset(kLettersScript, "text/javascript"));
  router.Add("GET", "/ui/trace.js", Asset(kTraceScript, "text/javascript"));
  router.Add("GET", "/ui/chart.js", Asset(kChartScript, "text/javascript"));
  router.Add("GET", "/ui/dialog.js", Asset(kDialogScript, "text/javascript"));
  router.Add("GET", "/ui/page.css", Asset(kStyle, "text/css"));
  router.Add("GET", "/ui/icon.svg", Asset(kIcon, "image/svg+xml"));
  router.Add("GET", "/ui/overview",
             [this](const Request& request, Router::Names) { return Overview(request); });
}

void Page::Sample() {
  std::map<std::string, Point> points;
  for (const WorkerReport& worker : context_.ledger_watch.Reports()) {
    for (const auto& [name, report] : worker.connectors) {
      Point& point = points.try_emplace(name, absl::Now(), 0, 0, Lag()).first->second;
      point.read_rate += report.read_rate;
      point.duplicate_rate += report.duplicate_rate;
      point.lag = Sum(point.lag, report.lag);
    }
  }
  const absl::MutexLock lock(mutex_);
  std::erase_if(history_, [&](const auto& entry) { return !points.contains(entry.first); });
  for (const auto& [name, point] : points) {
    std::deque<Point>& past = history_[name];
    past.push_back(point);
    if (past.size() > kPoints) past.pop_front();
  }
}

Json Page::HistoryOf(const std::string& name, size_t points) {
  Json json = Json::array();
  const absl::MutexLock lock(mutex_);
  const auto past = history_.find(name);
  if (past == history_.end()) return json;
  for (const Point& point : std::views::drop(
           past->second, past->second.size() - std::min(points, past->second.size()))) {
    json.push_back(
        {{"at", absl::ToUnixMillis(point.at)},
         {"read", std::llround(point.read_rate)},
         {"duplicates", std::llround(point.duplicate_rate)},
         {"lag", point.lag ? Json(point.lag->records) : Json()},
         {"lag_ms", point.lag ? Json(absl::ToInt64Milliseconds(point.lag->time)) : Json()}});
  }
  return json;
}

// Only the connector that is in view comes with its whole history.
Answer Page::Overview(const Request& request) {
  const std::shared_ptr<const cluster::DesiredConnectors::Entries> entries =
      context_.desired.entries();
  const std::vector<WorkerReport> reports = context_.cluster_state.reports();
  const auto in_view = request.query.find("connector");
  context_.ledger_watch.OnViewed();
  Json connectors = Json::array();
  for (const auto& [name, entry] :
       entries != nullptr ? *entries : cluster::DesiredConnectors::Entries()) {
    Json places = Json::array();
    RunState worst = RunState::kStandby;
    for (const Placement& placement : PlacementsOf(name, reports)) {
      places.push_back(PlacementJson(placement));
      worst = std::max(worst, placement.report.state);
    }
    const absl::StatusOr<ConnectorConfig>& config = entry.definition->config;
    const bool is_in_view = in_view != request.query.end() && in_view->second == name;
    const LedgerWatch::Reading reading = context_.ledger_watch.ReadingOf(name);
    connectors.push_back(
        {{"name", name},
         {"state", NameOf(places.empty() ? RunState::kStarting : worst)},
         {"should_run", entry.target == cluster::Target::kRunning},
         {"config",
          is_in_view ? ShowConfig(entry.definition->written, context_.desired.sinks()) : Json()},
         {"command_target", CommandTargetOf(name, context_.desired.file())},
         {"id_parts", config.ok() ? config->dedup.id.size() : 0},
         {"letters", reading.letters ? Json(*reading.letters) : Json()},
         {"problem", reading.problem},
         {"workers", places},
         {"history", HistoryOf(name, is_in_view ? kPoints : 1)}});
  }
  return Response::Of({{"version", context_.version},
                       {"worker", context_.cluster_state.own_report().name},
                       {"cluster", context_.desired.config().cluster},
                       {"workers", reports.size()},
                       {"problem", Presentable(context_.cluster_state.problem().message())},
                       {"now", absl::ToUnixMillis(absl::Now())},
                       {"connectors", connectors}});
}

}  // namespace oncesink::api
