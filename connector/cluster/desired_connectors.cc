#include "connector/cluster/desired_connectors.h"

#include "absl/strings/str_join.h"
#include "config/reference.h"
#include "connector/config_checks.h"

namespace oncesink::cluster {

DesiredConnectors::DesiredConnectors(const WorkerConfig& config, absl::Span<const SinkType> sinks,
                                     std::string file, Latest latest)
    : config_(config), sinks_(sinks), file_(std::move(file)), latest_(std::move(latest)) {
  const bool is_alone = config.connectors.size() == 1 && config.cluster.empty();
  for (ConnectorConfig connector : config.connectors) {
    connector.command_target =
        is_alone ? file_ : absl::StrCat(file_, " --connector ", connector.name);
    from_file_[connector.name] = {std::make_shared<Definition>(connector.written, connector, true)};
  }
}

std::shared_ptr<const Definition> DesiredConnectors::Define(const std::string& name,
                                                            const std::string& json) const {
  const absl::StatusOr<config::Node> written = config::ParseJson(json);
  if (!written.ok())
    return std::make_shared<Definition>(config::Node{config::Node::Kind::kObject},
                                        written.status());
  HeldSecrets secrets;
  const HeldSecrets::Collector collector(secrets);
  config::Problems problems;
  std::optional<ConnectorConfig> parsed = ParseSentConnector(*written, config_, sinks_, problems);
  if (parsed && parsed->name != name)
    problems.emplace_back("name: is not the one under which it is stored");
  for (const ConnectorConfig& other : config_.connectors) {
    if (const std::optional<std::string_view> key =
            parsed ? FindClash(*parsed, other) : std::nullopt)
      problems.push_back(
          absl::StrCat(*key, ": connector ", other.name, " of this worker's file has the same"));
  }
  if (!problems.empty())
    return std::make_shared<Definition>(*written, NeedsOperator(absl::StrJoin(problems, "; ")),
                                        /*is_from_file=*/false, std::move(secrets));
  for (const std::string& warning : config::FindNestedReferences(*written))
    Log(name).Warning(warning);
  parsed->command_target = absl::StrCat(file_, " --connector ", name);
  return std::make_shared<Definition>(*written, *std::move(parsed), /*is_from_file=*/false,
                                      std::move(secrets));
}

std::shared_ptr<const DesiredConnectors::Entries> DesiredConnectors::entries() {
  // It is read under the lock, so that a caller that is overtaken cannot bring back an older one.
  const absl::MutexLock lock(mutex_);
  const std::shared_ptr<const DesiredState> desired_state = latest_();
  if (desired_state == nullptr) return nullptr;
  if (entries_ != nullptr && desired_state == desired_state_) return entries_;
  desired_state_ = desired_state;
  std::erase_if(parsed_,
                [&](const auto& entry) { return !desired_state->configs.contains(entry.first); });
  Entries entries = from_file_;
  for (const auto& [name, json] : desired_state->configs) {
    auto& [source, definition] = parsed_[name];
    if (definition == nullptr || source != json) {
      std::tie(source, definition) = std::pair(json, Define(name, json));
      if (from_file_.contains(name))
        Log(name).Warning("the cluster has a connector of this name too; the file's is used");
    }
    entries.try_emplace(name, definition);
  }
  for (auto& [name, entry] : entries) {
    if (const auto target = desired_state->targets.find(name);
        target != desired_state->targets.end())
      entry.target = target->second;
  }
  return entries_ = std::make_shared<Entries>(std::move(entries));
}

void DesiredConnectors::Retry(const std::string& name) {
  const absl::MutexLock lock(mutex_);
  const auto found = parsed_.find(name);
  if (found == parsed_.end() || found->second.second->config.ok()) return;
  parsed_.erase(found);
  entries_.reset();
}

}  // namespace oncesink::cluster
