#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "connector/cluster/cluster_state.h"
#include "connector/cluster/desired_connectors.h"
#include "connector/worker/cache_cleaner.h"
#include "connector/worker/connector_supervisor.h"

namespace oncesink {

// Takes over SIGTERM, SIGINT and SIGHUP. It must be called before any other thread exists.
void BlockSignals();

// Runs the desired connectors, and reports on them to the cluster's state.
class Worker {
 public:
  struct Setup {
    std::string name;
    std::optional<std::string> only_connector;
    bool until_idle = false;
    bool outlives_connectors = false;  // Somebody may yet restart one, or make another.
    // SIGHUP calls it.
    std::function<void()> reload = [] { Log().Warning("SIGHUP is ignored under --until-idle"); };
  };

  Worker(Setup setup, cluster::DesiredConnectors& desired, cluster::ClusterState& cluster_state)
      : setup_(std::move(setup)), desired_(desired), cluster_state_(cluster_state) {}

  // Runs until a signal comes or all connectors have ended. Returns whether all went well.
  bool Run();

  // These three are thread-safe. The first says whether its report covers the connectors.
  bool has_begun() const { return begun_; }
  bool is_stopping() const { return stopping_; }
  // Returns whether Run's loop still turns.
  bool is_alive() const;

 private:
  // Returns whether any connector is active.
  bool Reconcile();
  void Restart(const cluster::RestartRow& restart);
  void ShowRates() const;
  bool Conclude() const;

  const Setup setup_;
  cluster::DesiredConnectors& desired_;
  cluster::ClusterState& cluster_state_;
  const SystemClock clock_;
  Wakeup news_;
  CacheCleaner cache_cleaner_;
  std::map<std::string, ConnectorSupervisor> supervisors_;
  std::atomic<bool> begun_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int64_t> tended_at_s_ = absl::ToInt64Seconds(clock_.Steady());
};

}  // namespace oncesink
