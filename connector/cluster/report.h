// What a worker says about itself, to its API and to the other workers.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "connector/task/status.h"

namespace oncesink {

// The state of a connector on one worker. They go from the best to the worst.
enum class RunState {
  kStandby,
  kRunning,
  kStopped,
  kPaused,
  kLoading,
  kStarting,
  kRestarting,
  kRetrying,
  kFailed
};
inline constexpr std::array<std::string_view, 9> kRunStateNames = {
    "standby",  "running",    "stopped",  "paused", "loading",
    "starting", "restarting", "retrying", "failed"};

inline std::string_view NameOf(RunState state) {
  return kRunStateNames.at(std::to_underlying(state));
}

// How one connector is doing on one worker.
struct ConnectorReport {
  RunState state = RunState::kStarting;
  int64_t tasks = 1;
  // It outlasts its cause, which is current while the connector is retrying or has failed.
  std::string last_error;
  absl::Time last_error_at;  // These two are when that trouble began, and when it last held.
  absl::Time last_error_until;
  double read_rate = 0;  // These two a second.
  double duplicate_rate = 0;
  std::optional<Lag> lag;

  // Other workers are not told these.
  TaskCounters counters;
  WindowStatus window;
  std::map<std::string, int64_t> sink_events;
  std::optional<int64_t> waiting_letters;  // Of the whole connector. Only the API knows it.

  bool has_trouble() const { return state >= RunState::kRetrying; }
};

// How all connectors are doing on one worker.
struct WorkerReport {
  std::string name;  // For people: the host, and the API's port or the process ID.
  std::map<std::string, ConnectorReport> connectors;
};

}  // namespace oncesink
