#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/secrets.h"
#include "connector/cluster/desired_connectors.h"
#include "connector/config.h"

namespace oncesink::cli {

enum Exit : int { kDone = 0, kFailed = 1, kBadUsage = 2 };

// Writes to stderr, with secrets masked.
void Complain(std::string_view place, std::string_view message);

// The file that a command was given.
struct WorkerFile {
  // Complains of every problem.
  static std::optional<WorkerFile> Load(const std::string& path, absl::Span<const SinkType> sinks) {
    return Load(path, sinks, [&](std::string_view problem) { Complain(path, problem); });
  }
  static std::optional<WorkerFile> Load(const std::string& path, absl::Span<const SinkType> sinks,
                                        absl::FunctionRef<void(std::string_view)> complain);

  // Returns the connector of that name, or else all, in the file's order and then the cluster's.
  // Complains of those that cannot be had, and then makes `exit` worse.
  std::vector<ConnectorConfig> Connectors(const std::optional<std::string>& name, bool offline,
                                          Exit& exit) const;

  // Returns the last definition of a connector that was deleted through the API, or null.
  absl::StatusOr<std::shared_ptr<const cluster::Definition>> FindDeleted(
      const std::string& name) const;

  // Logs what is valid in the file, but hardly meant. Connectors does so too.
  void Warn() const;

  std::string path;
  absl::Span<const SinkType> sinks;
  WorkerConfig config;
  HeldSecrets secrets;
  std::string fixed_keys;  // It has, as written, the keys that a running worker cannot change.
  mutable std::vector<std::string> warnings;  // Those that are not yet logged.
  // The cluster's connectors that were handed out, whose secrets must stay masked.
  mutable std::vector<std::shared_ptr<const cluster::DesiredConnectors::Entries>> handed_out;
};

}  // namespace oncesink::cli
