#pragma once

#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "sinks/opensearch/cluster.h"

namespace oncesink::opensearch_sink {

// How the items for one name are sent.
struct Entrance {
  Place place;
  std::string index;  // Items name this index, and this pipeline.
  std::string pipeline;
  bool is_fenced = false;
};

// Makes the indexes that records need, and the fences to them. A fence is an alias, or for a data
// stream, which can have none, an ingest pipeline. Its name has capitals, so that once it is gone a
// late write cannot make an index of that name.
class Entrances {
 public:
  // All three must outlive it.
  Entrances(Cluster& cluster, const Config& config, const Log& log)
      : cluster_(cluster), config_(config), log_(log) {}

  // Needs an operator if the config cannot write there.
  absl::Status CheckPlace(std::string_view name, const Place& place) const;

  absl::StatusOr<Entrance> Open(const std::string& fence, const std::string& name);
  absl::Status Shut(const std::string& prefix, absl::FunctionRef<bool(std::string_view)> is_chosen);

 private:
  absl::Status Create(const std::string& name);
  absl::Status Fence(const std::string& fence, Entrance& entrance);
  // Returns the answer's body, or nothing if the user has no right to it.
  absl::StatusOr<Value> List(const std::string& path);
  absl::Status AwaitRunning(absl::FunctionRef<bool(std::string_view)> is_chosen);

  Cluster& cluster_;
  const Config& config_;
  const Log& log_;
  std::string fence_;
  std::map<std::string, Entrance> open_;  // They are under that fence.
  bool has_warned_ = false;
  bool has_warned_of_tasks_ = false;
};

// Returns the warning for a sink that has no fence.
std::string NoFenceNote(std::string_view why);

}  // namespace oncesink::opensearch_sink
