#include "connector/cluster/desired_connectors.h"

#include <set>

#include "absl/strings/str_join.h"
#include "base/hash.h"
#include "base/text.h"
#include "config/reference.h"
#include "connector/config_checks.h"

namespace oncesink::cluster {
namespace {

void AddLeaves(const config::Node& node, const std::string& path, std::set<std::string>& leaves) {
  if (node.kind == config::Node::Kind::kNull) return;
  if (!node.is_container())
    leaves.insert(absl::StrCat(path, "=", config::Resolve(node.text).value_or(node.text)));
  for (size_t i = 0; i < node.children.size(); ++i) {
    const config::Node& child = node.children[i];
    AddLeaves(child,
              absl::StrCat(path, ".",
                           node.kind == config::Node::Kind::kList ? absl::StrCat(i) : child.key),
              leaves);
  }
}

// It follows the contents of the files that the config refers to, but not the order of its keys.
std::string DigestOf(const ConnectorConfig& connector) {
  std::set<std::string> leaves;
  AddLeaves(connector.written, "", leaves);
  for (const auto& [name, value] : connector.kafka)
    leaves.insert(absl::StrCat(".kafka.", name, "=", value.Get().value_or("")));
  for (const auto& [name, value] : connector.aws.ToMap())
    leaves.insert(absl::StrCat(".", name, "=", value.Get().value_or("")));
  return ShortHash(absl::StrJoin(leaves, std::string(1, '\0')));
}

}  // namespace

DesiredConnectors::DesiredConnectors(const WorkerConfig& config, absl::Span<const SinkType> sinks,
                                     std::string file, Latest latest)
    : config_(config), sinks_(sinks), file_(std::move(file)), latest_(std::move(latest)) {
  const absl::MutexLock lock(mutex_);
  TakeFile(config, nullptr);
}

void DesiredConnectors::TakeFile(const WorkerConfig& config,
                                 const std::shared_ptr<const HeldSecrets>& secrets) {
  const bool is_alone = config.connectors.size() == 1 && config_.cluster.empty();
  const Entries before = std::exchange(from_file_, {});
  std::map<std::string, std::string> digests;
  for (ConnectorConfig connector : config.connectors) {
    const std::string& name = connector.name;
    connector.command_target =
        absl::StrCat(ShellWord(file_), is_alone ? "" : " --connector " + name);
    digests[name] = DigestOf(connector);
    from_file_[name] =
        digests[name] == digests_[name]
            ? before.at(name)
            : Entry{std::make_shared<Definition>(connector.written, connector, true, secrets)};
  }
  digests_ = std::move(digests);
  entries_.reset();
}

bool DesiredConnectors::WouldReplace(const ConnectorConfig& fresh) {
  const absl::MutexLock lock(mutex_);
  const auto digest = digests_.find(fresh.name);
  return digest != digests_.end() && digest->second != DigestOf(fresh);
}

absl::StatusOr<std::string> DesiredConnectors::Reload(
    const WorkerConfig& fresh, const std::shared_ptr<const HeldSecrets>& secrets) {
  const absl::MutexLock lock(mutex_);
  for (const ConnectorConfig& connector : fresh.connectors) {
    for (const auto& [name, parsed] : parsed_) {
      const absl::StatusOr<ConnectorConfig>& sent = parsed.second->config;
      if (name == connector.name || !sent.ok()) continue;
      if (const std::optional<std::string_view> key = FindClash(connector, *sent))
        return BadData(connector.name, ": ", *key, ": connector ", name,
                       " of the cluster has the same");
    }
  }
  Entries before = from_file_;
  TakeFile(fresh, secrets);
  std::vector<std::string> changes;
  for (const auto& [name, entry] : from_file_) {
    const auto old = before.extract(name);
    if (old.empty() || old.mapped().definition != entry.definition)
      changes.push_back(absl::StrCat(name, old.empty() ? " is new" : " has changed"));
  }
  for (const auto& [name, entry] : before) changes.push_back(absl::StrCat(name, " is gone"));
  return changes.empty() ? "no connector has changed" : absl::StrJoin(changes, ", ");
}

std::shared_ptr<const Definition> DesiredConnectors::Define(const std::string& name,
                                                            const std::string& json) const {
  const absl::StatusOr<config::Node> written = config::ParseJson(json);
  if (!written.ok())
    return std::make_shared<Definition>(config::Node{config::Node::Kind::kObject},
                                        written.status());
  auto secrets = std::make_shared<HeldSecrets>();
  const HeldSecrets::Collector collector(*secrets);
  config::Problems problems;
  std::optional<ConnectorConfig> parsed = ParseSentConnector(*written, config_, sinks_, problems);
  if (parsed && parsed->name != name)
    problems.emplace_back("name: is not the one under which it is stored");
  for (const auto& [own, entry] : from_file_) {
    const ConnectorConfig& other = *entry.definition->config;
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
  parsed->command_target = absl::StrCat(ShellWord(file_), " --connector ", name);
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
    entries.try_emplace(name, definition, Target::kRunning, desired_state->revisions.at(name));
  }
  for (auto& [name, entry] : entries) {
    if (const auto target = desired_state->targets.find(name);
        target != desired_state->targets.end())
      entry.target = target->second;
  }
  return entries_ = std::make_shared<Entries>(std::move(entries));
}

absl::StatusOr<std::shared_ptr<const Definition>> DesiredConnectors::FindDeleted(
    const std::string& name) {
  const std::shared_ptr<const Entries> present = entries();
  if (present == nullptr || present->contains(name)) return nullptr;
  const absl::MutexLock lock(mutex_);
  const auto deleted = desired_state_->deleted.find(name);
  if (deleted == desired_state_->deleted.end()) return nullptr;
  std::shared_ptr<const Definition> definition = Define(name, deleted->second.json);
  // The definition's secrets are masked only while it lives.
  if (const absl::Status& parsed = definition->config.status(); !parsed.ok())
    return NeedsOperator(Redact(parsed.message()));
  for (const auto& [other, entry] : *present) {
    const absl::StatusOr<ConnectorConfig>& config = entry.definition->config;
    if (!config.ok()) {
      const std::string& ledger = definition->config->ledger.name;
      if (other != ledger && !config::ToJson(entry.definition->written).contains(ledger)) continue;
      return NeedsOperator("connector ", other, " may have the same ledger, and its config cannot ",
                           "be read here: ", config.status().message());
    }
    if (const std::optional<std::string_view> key = FindClash(*definition->config, *config))
      return NeedsOperator(*key, ": connector ", other, " has the same, so the ledger stays");
  }
  return definition;
}

void DesiredConnectors::Retry(const std::string& name) {
  const absl::MutexLock lock(mutex_);
  const auto found = parsed_.find(name);
  if (found == parsed_.end() || found->second.second->config.ok()) return;
  parsed_.erase(found);
  entries_.reset();
}

}  // namespace oncesink::cluster
