#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "base/secrets.h"
#include "connector/cluster/cluster_state.h"
#include "connector/config.h"

namespace oncesink::cluster {

// A connector, as the file or the API has defined it.
struct Definition {
  config::Node written;
  // It may be wrong here though it was right where it was sent, for want of a variable.
  absl::StatusOr<ConnectorConfig> config;
  bool is_from_file = false;
  // Those of the first file are held by whoever has loaded it.
  std::shared_ptr<const HeldSecrets> secrets;
};

// Joins the file's connectors with those that were sent to the cluster's API. It is thread-safe.
class DesiredConnectors {
 public:
  struct Entry {
    std::shared_ptr<const Definition> definition;  // The same for as long as its config is.
    Target target = Target::kRunning;
    std::string revision;
  };
  using Entries = std::map<std::string, Entry>;
  using Latest = std::function<std::shared_ptr<const DesiredState>()>;

  // `file` is the path that messages name in the commands that they suggest.
  DesiredConnectors(const WorkerConfig& config, absl::Span<const SinkType> sinks, std::string file,
                    Latest latest);

  // Returns null until the cluster's desired state is known.
  std::shared_ptr<const Entries> entries();
  // Returns the last definition of a connector that was deleted through the API, or null. It fails
  // if another connector has taken over its ledger or its group.
  absl::StatusOr<std::shared_ptr<const Definition>> FindDeleted(const std::string& name);
  // Has a config that could not be parsed tried again.
  void Retry(const std::string& name);

  // Takes the connectors of a file that has been read again. One that has not changed keeps its
  // definition. Returns what has changed, for the log. After a failure nothing has.
  absl::StatusOr<std::string> Reload(const WorkerConfig& fresh,
                                     const std::shared_ptr<const HeldSecrets>& secrets);
  // Returns whether the file has a connector of this name, with another config.
  bool WouldReplace(const ConnectorConfig& fresh);

  const std::string& file() const { return file_; }
  // It is that of the first file.
  const WorkerConfig& config() const { return config_; }
  absl::Span<const SinkType> sinks() const { return sinks_; }

 private:
  std::shared_ptr<const Definition> Define(const std::string& name, const std::string& json) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TakeFile(const WorkerConfig& config, const std::shared_ptr<const HeldSecrets>& secrets)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const WorkerConfig& config_;
  const absl::Span<const SinkType> sinks_;
  const std::string file_;
  const Latest latest_;

  absl::Mutex mutex_;
  Entries from_file_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::string> digests_ ABSL_GUARDED_BY(mutex_);  // They are of those.
  std::shared_ptr<const DesiredState> desired_state_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const Entries> entries_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::pair<std::string, std::shared_ptr<const Definition>>> parsed_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace oncesink::cluster
