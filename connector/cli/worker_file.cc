#include "connector/cli/worker_file.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "config/reference.h"

namespace oncesink::cli {

void Complain(std::string_view place, std::string_view message) {
  std::fflush(stdout);
  absl::FPrintF(stderr, "%s: %s\n", Printable(place, 500), Presentable(message));
}

std::optional<WorkerFile> WorkerFile::Load(const std::string& path,
                                           absl::Span<const SinkType> sinks,
                                           absl::FunctionRef<void(std::string_view)> complain) {
  HeldSecrets secrets;
  const HeldSecrets::Collector collector(secrets);
  const absl::StatusOr<std::string> text = config::ReadSmallFile(path);
  if (!text.ok()) {
    complain(text.status().message());
    return std::nullopt;
  }
  config::Problems problems;
  std::optional<WorkerConfig> worker = ParseWorkerConfig(*text, sinks, problems);
  for (const std::string& problem : problems) complain(problem);
  if (!worker) return std::nullopt;
  const config::Node written = *config::ParseJson(*text);
  config::Node fixed = written;
  std::erase_if(fixed.children, [&](const config::Node& member) {
    return member.key == "connectors" ||
           (member.key.starts_with("kafka") && worker->cluster.empty());
  });
  return WorkerFile{path,
                    sinks,
                    *std::move(worker),
                    std::move(secrets),
                    config::ToJson(fixed),
                    config::FindNestedReferences(written)};
}

void WorkerFile::Warn() const {
  for (const std::string& warning : std::exchange(warnings, {})) Log().Warning(path, ": ", warning);
}

absl::StatusOr<std::shared_ptr<const cluster::Definition>> WorkerFile::FindDeleted(
    const std::string& name) const {
  if (config.cluster.empty() ||
      std::ranges::contains(config.connectors, name, &ConnectorConfig::name))
    return nullptr;
  ASSIGN_OR_RETURN(cluster::DesiredState desired_state, cluster::ReadDesiredState(config));
  auto known = std::make_shared<const cluster::DesiredState>(std::move(desired_state));
  return cluster::DesiredConnectors(config, sinks, path, [&] { return known; }).FindDeleted(name);
}

std::vector<ConnectorConfig> WorkerFile::Connectors(const std::optional<std::string>& name,
                                                    bool offline, Exit& exit) const {
  Warn();
  std::vector<std::string> names;
  names.reserve(config.connectors.size());
  for (const ConnectorConfig& connector : config.connectors) names.push_back(connector.name);
  absl::StatusOr<cluster::DesiredState> desired_state = cluster::DesiredState();
  if (!config.cluster.empty() && !offline && !std::ranges::contains(names, name))
    desired_state = cluster::ReadDesiredState(config);
  if (!desired_state.ok()) {
    Complain(path, desired_state.status().message());
    exit = std::max(exit, kFailed);
    if (name) return {};
  }
  auto known = std::make_shared<const cluster::DesiredState>(
      desired_state.value_or(cluster::DesiredState()));
  const auto entries =
      cluster::DesiredConnectors(config, sinks, path, [&] { return known; }).entries();
  handed_out.push_back(entries);
  for (const auto& [other, entry] : *entries) {
    if (!entry.definition->is_from_file) names.push_back(other);
  }
  if (name && !entries->contains(*name)) {
    Complain(path, absl::StrCat("has no connector ", Quoted(*name), names.empty() ? "" : ", only ",
                                absl::StrJoin(names, ", "),
                                known->deleted.contains(*name)
                                    ? "; it was deleted, and only `ledger delete` still finds it"
                                    : ""));
    exit = kBadUsage;
    return {};
  }

  std::vector<ConnectorConfig> connectors;
  for (const std::string& chosen : names) {
    if (chosen != name.value_or(chosen)) continue;
    const absl::StatusOr<ConnectorConfig>& connector = entries->at(chosen).definition->config;
    if (connector.ok()) {
      connectors.push_back(*connector);
    } else {
      Complain(chosen, connector.status().message());
      exit = kBadUsage;
    }
  }
  return connectors;
}

}  // namespace oncesink::cli
