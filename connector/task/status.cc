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

void TaskStatus::Merge(const TaskStatus& other) {
  state = std::max(state, other.state);
  if (problem.empty()) problem = other.problem;
  counters += other.counters;
  window = {window.ids + other.window.ids,
            window.bytes + other.window.bytes,
            window.disk_bytes + other.window.disk_bytes,
            std::max(window.disk_runs, other.window.disk_runs),
            window.chunks_loaded + other.window.chunks_loaded,
            window.chunks_to_load + other.window.chunks_to_load};
  lag = Sum(lag, other.lag);
}

std::optional<Lag> Sum(const std::optional<Lag>& a, const std::optional<Lag>& b) {
  if (!a || !b) return std::nullopt;
  return Lag{a->records + b->records, std::max(a->time, b->time)};
}

}  // namespace oncesink
