#pragma once

#include <memory>
#include <optional>
#include <string>

#include "connector/cluster/desired_connectors.h"
#include "connector/cluster/report.h"
#include "connector/worker/connector.h"

namespace oncesink {

// Keeps one connector as it should be on this worker, through pauses, restarts and new configs. No
// call waits for a server. One thread at a time uses it.
class ConnectorSupervisor {
 public:
  ConnectorSupervisor(std::string name, bool until_idle, Wakeup& news)
      : log_(std::move(name)), until_idle_(until_idle), news_(news) {}

  // Takes the next step towards `wanted`. With none, the connector only ends.
  void Reconcile(const cluster::DesiredConnectors::Entry* wanted, int64_t tasks_in_worker);
  void Restart() { must_restart_ = true; }

  bool is_active() const { return running_ != nullptr; }
  const ConnectorReport& report() const { return report_; }
  bool has_failed() const { return failure_.has_value(); }
  // Returns the ledger's totals, once `until_idle` has been reached.
  const std::optional<Counts>& totals_at_idle() const { return totals_at_idle_; }

 private:
  void Start(int64_t tasks_in_worker);
  void End(std::string_view why);
  void Collect();
  void Fail(std::string failure);
  void Report(cluster::Target target);
  void MeasureRates();

  const Log log_;
  const bool until_idle_;
  Wakeup& news_;
  const SystemClock clock_;

  std::shared_ptr<const cluster::Definition> definition_;
  std::unique_ptr<Connector> running_;
  std::optional<absl::Duration> ending_since_;
  bool must_restart_ = false;
  std::optional<std::string> failure_;
  std::optional<Counts> totals_at_idle_;

  TaskCounters earlier_;  // Of the runs that have ended.
  ConnectorReport report_;
  std::string last_problem_;  // Before it was masked.
  Counts measured_;
  absl::Duration measured_at_ = clock_.Steady();
};

}  // namespace oncesink
