#include "connector/api/context.h"

#include "base/text.h"

namespace oncesink::api {
namespace {

constexpr absl::Duration kPatienceForNews = absl::Seconds(1);

}  // namespace

absl::StatusOr<std::shared_ptr<const cluster::DesiredConnectors::Entries>> Context::Connectors()
    const {
  absl::Status synced = cluster_state.Sync(kPatienceForNews);
  std::shared_ptr<const cluster::DesiredConnectors::Entries> entries = desired.entries();
  if (entries == nullptr) return synced;
  return entries;
}

absl::StatusOr<cluster::DesiredConnectors::Entry> Context::Find(const std::string& name) const {
  ASSIGN_OR_RETURN(const auto entries, Connectors());
  if (const auto found = entries->find(name); found != entries->end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [known, entry] : *entries) names.push_back(known);
  return absl::NotFoundError(
      absl::StrCat("there is no connector ", Quoted(name), Suggestion(name, names)));
}

Answer Context::Ask(const std::string& name, absl::Duration patience, ClientPool::Work work) const {
  ASSIGN_OR_RETURN(const cluster::DesiredConnectors::Entry entry, Find(name));
  return client_pool.Run(entry.definition, patience, work);
}

absl::Status Context::RequireCluster(std::string_view instead) const {
  if (cluster_state.is_shared()) return absl::OkStatus();
  return Denied(
      "this worker has no cluster.name, so its file is the only source of connectors and it cannot "
      "reach other workers; set that, or ",
      instead);
}

std::vector<Placement> PlacementsOf(const std::string& connector,
                                    absl::Span<const WorkerReport> reports) {
  std::vector<Placement> placements;
  for (const WorkerReport& worker : reports) {
    if (const auto found = worker.connectors.find(connector); found != worker.connectors.end())
      placements.push_back({worker.name, found->second});
  }
  return placements;
}

}  // namespace oncesink::api
