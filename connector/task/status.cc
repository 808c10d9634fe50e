#include "connector/task/status.h"

#include <algorithm>

namespace oncesink {

void TaskCounters::AddCommit(absl::Duration took, absl::Time at) {
  ++commits[std::ranges::lower_bound(kBounds, absl::ToDoubleSeconds(took)) - kBounds.begin()];
  commit_time += took;
  last_commit = at;
}

TaskCounters& TaskCounters::operator+=(const TaskCounters& more) {
  records += more.records;
  replayed += more.replayed;
  expired_letters += more.expired_letters;
  retries += more.retries;
  fences += more.fences;
  for (size_t i = 0; i < commits.size(); ++i) commits[i] += more.commits[i];
  commit_time += more.commit_time;
  last_commit = std::max(last_commit, more.last_commit);
  return *this;
}

WindowStatus& WindowStatus::operator+=(const WindowStatus& more) {
  ids += more.ids;
  bytes += more.bytes;
  disk_bytes += more.disk_bytes;
  disk_runs = std::max(disk_runs, more.disk_runs);
  chunks_loaded += more.chunks_loaded;
  chunks_to_load += more.chunks_to_load;
  return *this;
}

void TaskStatus::Merge(const TaskStatus& other) {
  state = std::max(state, other.state);
  if (problem.empty()) problem = other.problem;
  counters += other.counters;
  window += other.window;
  lag = Sum(lag, other.lag);
}

std::optional<Lag> Sum(const std::optional<Lag>& a, const std::optional<Lag>& b) {
  if (!a || !b) return std::nullopt;
  return Lag{a->records + b->records, std::max(a->time, b->time)};
}

}  // namespace oncesink
