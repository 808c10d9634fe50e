#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sinks/iceberg/avro_file.h"

namespace oncesink::iceberg_sink {

// What a manifest's files have in one field of their partitions.
struct PartitionSummary {
  friend bool operator==(const PartitionSummary&, const PartitionSummary&) = default;

  bool has_null = false;
  std::optional<bool> has_nan;
  std::optional<std::string> lower;
  std::optional<std::string> upper;
};

// An entry of a manifest list.
struct Manifest {
  // These are by an entry's status.
  struct Counts {
    friend bool operator==(const Counts&, const Counts&) = default;

    int64_t added = 0;
    int64_t existing = 0;
    int64_t deleted = 0;
  };

  friend bool operator==(const Manifest&, const Manifest&) = default;

  std::string location;
  int64_t size = 0;
  int64_t spec_id = 0;
  bool holds_deletes = false;
  int64_t sequence = 0;
  int64_t least_sequence = 0;
  int64_t snapshot_id = 0;
  Counts files;
  Counts rows;
  std::optional<std::vector<PartitionSummary>> partitions;
  std::optional<std::string> key_metadata;
};

// Takes those of format 1 too, which an upgraded table may have.
absl::StatusOr<std::vector<Manifest>> ReadManifestList(std::string_view bytes);
std::string WriteManifestList(AvroHeader header, const std::vector<Manifest>& manifests);

}  // namespace oncesink::iceberg_sink
