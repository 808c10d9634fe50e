#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "connector/task/task.h"
#include "tests/simulation/fate.h"
#include "tests/simulation/kafka.h"
#include "tests/unit/fake_kafka.h"

namespace oncesink::simulation {

// A process with one real task, whose threads the simulation runs.
struct Worker {
  Worker(Fate& fate, const std::string& name, Broker& broker, Coordinator& coordinator,
         absl::FunctionRef<ConnectorConfig(Process&)> configure)
      : process(fate, name),
        config(configure(process)),
        group(coordinator, name),
        reader(broker, fate),
        task(config, {name, name},
             {process, broker, group, reader, all_lanes, cluster_thread, space, spare}) {}

  std::vector<Lane> MakeLanes() {
    std::vector<Lane> lanes;
    while (std::ssize(lanes) < config.lanes_per_task())
      lanes.push_back({*sinks.emplace_back(config.MakeSink()), sink_threads.emplace_back()});
    return lanes;
  }

  // Its threads take turns by chance. Returns whether any had something to do.
  bool RunThreads() {
    Fate& fate = process.fate;
    bool acted = task.Step();
    if (!fate.Strikes(4)) acted |= cluster_thread.RunWaiting();
    const int64_t lanes = std::ssize(sink_threads);
    for (int64_t i = 0, first = fate.Below(lanes); i < lanes; ++i) {
      if (!fate.Strikes(lanes > 1 ? 2 : 4)) acted |= sink_threads[(first + i) % lanes].RunWaiting();
    }
    return acted;
  }

  Process process;
  const ConnectorConfig config;
  Coordinator::Member group;
  BrokerReader reader;
  std::vector<std::unique_ptr<Sink>> sinks;
  std::deque<ManualExecutor> sink_threads;
  ManualExecutor cluster_thread;
  WindowSpace space{config.dedup, config.ledger.name};
  const std::vector<Lane> all_lanes = MakeLanes();
  SpareWindows spare{config, sinks.front()->ledger(), space};
  Task task;
  absl::Duration frozen_until;
  bool is_in_a_call = false;
};

}  // namespace oncesink::simulation
