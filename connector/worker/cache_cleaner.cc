#include "connector/worker/cache_cleaner.h"

#include <algorithm>

#include "dedup/locked_folder.h"

namespace oncesink {
namespace {

constexpr absl::Duration kCleanInterval = absl::Hours(1);
constexpr absl::Duration kKeepUnusedFor = absl::Hours(7 * 24);

}  // namespace

void CacheCleaner::Tend(const cluster::DesiredConnectors::Entries& connectors, absl::Duration now) {
  if (cleaned_at_ && now - *cleaned_at_ < kCleanInterval) return;
  if (cleaning_.valid() && cleaning_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return;
  std::vector<std::string> spared;
  for (const auto& [name, entry] : connectors) {
    const absl::StatusOr<ConnectorConfig>& config = entry.definition->config;
    if (!config.ok()) continue;
    folders_.insert(WindowSpace::FolderFor(config->dedup));
    // A worker that has been down for long has yet to open its own.
    if (!cleaned_at_) spared.push_back(config->ledger.name + "/");
  }
  cleaned_at_ = now;
  cleaning_ = std::async(std::launch::async, [folders = folders_, spared = std::move(spared)] {
    const auto may_go = [&](const std::string& name) {
      const auto is_of = [&](std::string_view ledger) {
        return WindowSpace::IsWindowFolder(name, ledger);
      };
      return is_of("") && std::ranges::none_of(spared, is_of);
    };
    for (const std::filesystem::path& parent : folders) {
      for (const auto& folder : LockedFolder::RemoveUnused(parent, kKeepUnusedFor, may_go))
        Log().Info("deleted ", folder.string(), ", which no worker has used for a week");
    }
  });
}

}  // namespace oncesink
