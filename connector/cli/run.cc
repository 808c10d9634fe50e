// The command that runs a worker.

#include <sys/resource.h>
#include <unistd.h>

#include <future>

#include "connector/api/api.h"
#include "connector/cli/commands.h"
#include "connector/identity.h"

namespace oncesink::cli {
namespace {

constexpr absl::Duration kLongestReloadCheck = absl::Seconds(5);

// Each scope on disk keeps about ten open, and the usual soft limit is 1024.
void AllowManyFiles() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// It has no port and no part in a cluster, so it can run beside the workers of the same file.
Exit RunUntilIdle(const WorkerFile& file, const std::optional<std::string>& only) {
  absl::StatusOr<cluster::DesiredState> desired_state =
      file.config.cluster.empty() ? cluster::DesiredState()
                                  : cluster::ReadDesiredState(file.config);
  if (!desired_state.ok()) {
    Complain(file.path, desired_state.status().message());
    return kFailed;
  }
  cluster::DesiredConnectors desired(file.config, file.sinks, file.path,
                                     [fixed = std::make_shared<const cluster::DesiredState>(
                                          *std::move(desired_state))] { return fixed; });
  cluster::ClusterState cluster_state{WorkerConfig()};
  return Worker({.only_connector = only, .until_idle = true}, desired, cluster_state).Run()
             ? kDone
             : kFailed;
}

// Returns what would stop the connector at once. A sink that does not answer in time says nothing
// about the config.
absl::Status FindMistake(const ConnectorConfig& config, absl::Time deadline) {
  const std::unique_ptr<Sink> sink = config.MakeSink(/*only_checking=*/true);
  std::future<absl::Status> answer = std::async(std::launch::async, [&]() -> absl::Status {
    RETURN_IF_ERROR(sink->Check(config.TopicsAtSink(config.topics)).status());
    ASSIGN_OR_RETURN(const std::optional<LedgerState> state, sink->ledger().Read());
    return state ? CheckRecipe(state->recipe, config.dedup.recipe()) : absl::OkStatus();
  });
  if (answer.wait_until(absl::ToChronoTime(deadline)) == std::future_status::timeout) {
    sink->Interrupt();
    return absl::OkStatus();
  }
  absl::Status status = answer.get();
  return OutcomeOf(status) == Outcome::kNeedsOperator ? status : absl::OkStatus();
}

void Reload(const WorkerFile& first, cluster::DesiredConnectors& desired) {
  const auto refuse = [&](std::string_view problem) {
    Log().Error("SIGHUP: ", first.path, " is not reloaded, and nothing changes: ", problem);
  };
  std::optional<WorkerFile> fresh = WorkerFile::Load(first.path, first.sinks, refuse);
  if (!fresh) return;
  fresh->Warn();
  const absl::Time deadline = absl::Now() + kLongestReloadCheck;
  for (const ConnectorConfig& connector : fresh->config.connectors) {
    if (!desired.WouldReplace(connector)) continue;
    if (const absl::Status mistake = FindMistake(connector, deadline); !mistake.ok())
      return refuse(absl::StrCat(connector.name, ": ", connector.Explain(mistake)));
  }
  const absl::StatusOr<std::string> changes =
      desired.Reload(fresh->config, std::make_shared<const HeldSecrets>(std::move(fresh->secrets)));
  if (!changes.ok()) return refuse(changes.status().message());
  Log().Info("SIGHUP: reloaded ", first.path, ": ", *changes);
  if (fresh->fixed_keys != first.fixed_keys)
    Log().Warning(
        "SIGHUP: a change to api or cluster, or in a cluster to kafka, takes full effect only when "
        "the worker is started again");
}

}  // namespace

void Quit(Exit exit) {
  // Libraries' exit handlers would pull the ground from under a Kafka handle that is still closing.
  std::_Exit(std::fflush(stdout) == 0 ? exit : kFailed);
}

Exit Run(const WorkerFile& file, const RunRequest& request) {
  BlockSignals();
  AllowManyFiles();
  file.Warn();
  const WorkerConfig& config = file.config;
  Exit exit = kDone;
  // A worker of a cluster waits for a connector that is yet to be made.
  if (request.only_connector && (config.cluster.empty() || request.until_idle))
    file.Connectors(request.only_connector, /*offline=*/false, exit);
  if (exit != kDone) return exit;
  if (request.until_idle) return RunUntilIdle(file, request.only_connector);

  absl::StatusOr<std::unique_ptr<api::Server>> server =
      config.api ? api::Server::Bind(*config.api) : nullptr;
  if (!server.ok()) {
    Complain(file.path, server.status().message());
    return kFailed;
  }
  cluster::ClusterState cluster_state(config);
  cluster::DesiredConnectors desired(config, file.sinks, file.path,
                                     [&cluster_state] { return cluster_state.desired_state(); });
  const std::string name = config.api ? absl::StrCat(HostName(), ":", (*server)->port())
                                      : absl::StrCat(HostName(), "/", getpid());
  cluster_state.Publish({name});
  Worker worker({.name = name,
                 .only_connector = request.only_connector,
                 .outlives_connectors = config.api || cluster_state.is_shared(),
                 .reload = [&] { Reload(file, desired); }},
                desired, cluster_state);
  std::optional<api::Api> api;
  if (config.api)
    api.emplace(*std::move(server), worker, desired, cluster_state, std::string(request.version));

  exit = worker.Run() ? kDone : kFailed;
  cluster_state.Close();
  // A slow client must not hold up the end, as it would the server's destructor.
  Quit(exit);
}

}  // namespace oncesink::cli
