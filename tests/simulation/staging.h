#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sinks/sink.h"
#include "tests/simulation/audit.h"

namespace oncesink::simulation {

// What one worker has staged. Its connections see it, and no other's do.
struct Staged {
  struct Row {
    std::optional<std::string> before;
    std::optional<std::string> now;
  };

  std::map<std::string, Row> rows;
  std::vector<std::pair<std::string, audit::Effect>> written;  // Each has its record's ID.
  bool is_flushing = false;  // Otherwise a transaction's commit only adds to this.
  bool is_lost = false;      // It was dropped, and nothing is stored before a claim.
};

// Returns a sink that stages as a lakehouse table's does. The connections of `inner` must heed
// `staged`.
std::unique_ptr<Sink> StagingSink(std::unique_ptr<Sink> inner, std::shared_ptr<Staged> staged);

}  // namespace oncesink::simulation
