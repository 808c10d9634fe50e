#pragma once

#include <atomic>
#include <limits>
#include <memory>
#include <vector>

#include "base/hash.h"
#include "sinks/clickhouse/aliases.h"
#include "sinks/clickhouse/insert_note.h"
#include "sinks/clickhouse/rows.h"
#include "sinks/clickhouse/tables.h"
#include "sinks/events.h"
#include "sinks/planned/step.h"
#include "sinks/table/findings.h"

namespace oncesink::clickhouse_sink {

// What the steps of one sink share.
struct Session {
  const Config& config;
  const SinkContext& context;
  SinkEvents& events;
  std::shared_ptr<table::Findings> findings;
  Server server{config};
  TableCache tables{server, context};
  Aliases aliases{server, config, context.log};
  // After the server has refused a row, steps are kept small until it is found.
  std::atomic<size_t> most_rows = std::numeric_limits<size_t>::max();
};

// One table of one step.
struct Target {
  table::Route route;
  Sighting sighting;
  std::unique_ptr<RowWriter> writer;  // It is null if the table is missing or cannot be used.
  absl::Status problem;               // It says which.
  table::TableName entrance;          // Inserts name this.
  bool is_planned_anew = false;       // An earlier insert is, so the later ones must be too.
};

// One block with one token. Its records are all of one scope, so that whoever gets a partition of
// it gets them all, and can repeat it whole.
struct Insert {
  std::string ContentHash() const {
    std::string hashes = target->sighting.binding->definition_hash;
    for (const std::string& stream : block.streams) hashes += ShortHash(stream);
    return ShortHash(hashes);
  }

  void MarkAll(planned::Mark mark, planned::BatchPlan& plan) const {
    for (const size_t i : records) plan[i].mark = mark;
  }

  Target* target = nullptr;
  const void* scope = nullptr;
  std::vector<size_t> records;
  Block block;
  InsertNote note;
  bool is_repeat = false;
  bool may_have_landed = false;
};

// Returns what is the same for all records of one scope.
inline const void* ScopeOf(const Batch& batch, size_t i) {
  if (batch.windows.empty()) return &batch.position_of(i);
  return batch.windows[batch.arrivals[i].slot];
}

}  // namespace oncesink::clickhouse_sink
