#pragma once

#include <filesystem>
#include <future>
#include <optional>
#include <set>

#include "connector/cluster/desired_connectors.h"
#include "dedup/space.h"

namespace oncesink {

// Deletes the folders of IDs that no worker has used for a week. Their connector, topic or worker
// is gone, and the ledger can rebuild any of them. One thread at a time uses it.
class CacheCleaner {
 public:
  // It must be called often, and never blocks.
  void Tend(const cluster::DesiredConnectors::Entries& connectors, absl::Duration now);

 private:
  // A deleted connector's dedup.dir stays among them.
  std::set<std::filesystem::path> folders_ = {WindowSpace::FolderFor({})};
  std::optional<absl::Duration> cleaned_at_;
  std::future<void> cleaning_;
};

}  // namespace oncesink
