// What a task says about itself.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "idempotency/ledger/position.h"

namespace oncesink {

// What has happened since a task began. It only grows.
struct TaskCounters {
  // The upper bounds of the buckets of commit times, in seconds. One more bucket holds the rest.
  static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                         0.25,  0.5,    1.0,   2.5,  5.0,   10.0, 30.0};

  void AddCommit(absl::Duration took, absl::Time at);
  TaskCounters& operator+=(const TaskCounters& more);

  Counts records;
  Counts replayed;  // Dead letters, by what became of them this time.
  int64_t expired_letters = 0;
  int64_t retries = 0;
  int64_t fences = 0;
  std::array<int64_t, kBounds.size() + 1> commits{};
  absl::Duration commit_time;
  absl::Time last_commit = absl::InfinitePast();
};

// How much a task's windows hold, and how far they are loaded.
struct WindowStatus {
  WindowStatus& operator+=(const WindowStatus& more);

  int64_t ids = 0;
  int64_t bytes = 0;
  int64_t disk_bytes = 0;
  int64_t disk_runs = 0;      // Of the scope that has most.
  int64_t chunks_loaded = 0;  // These two are of the last look at the ledger.
  int64_t chunks_to_load = 0;
};

// How far the sink is behind the log.
struct Lag {
  int64_t records = 0;
  absl::Duration time;  // How long the next record to commit has been waiting.
};

// Returns the lag of two sets of partitions together. It is known only if both are.
std::optional<Lag> Sum(const std::optional<Lag>& a, const std::optional<Lag>& b);

// All that a task reports, as a copy that another thread may keep.
struct TaskStatus {
  // From the best to the worst.
  enum class State { kStandby, kRunning, kLoading, kStarting, kRetrying, kStopped };

  // Makes this the status of both together.
  void Merge(const TaskStatus& other);

  State state = State::kStarting;
  std::string problem;  // Why it is retrying.
  TaskCounters counters;
  WindowStatus window;
  std::optional<Lag> lag;  // Nothing while the positions of its partitions are unknown.
};

}  // namespace oncesink
