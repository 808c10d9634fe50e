#pragma once

#include <string>
#include <vector>

#include "sinks/iceberg/manifest.h"

namespace oncesink::iceberg_sink {

absl::StatusOr<std::vector<Manifest>> ManifestsOf(const Snapshot* snapshot,
                                                  storage::Storage& storage);

// Writes the manifests and the manifest list of the snapshot that makes this change on top of main,
// and adds them to `written`. Returns the snapshot's JSON. Its ID is the change's state ID, and its
// summary begins with `summary`. With deletes, the table must have an unpartitioned spec.
absl::StatusOr<std::string> WriteSnapshot(const Metadata& metadata, const lake::Head& head,
                                          const lake::Change& change, lake::JsonObject summary,
                                          storage::Storage& storage,
                                          std::vector<std::string>& written);

}  // namespace oncesink::iceberg_sink
