// Changes that an operator makes to a ledger. Each fences the workers that are running, which then
// join their group again and go on from the new state.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connector/config.h"
#include "connector/source/source.h"

namespace oncesink {

struct ResetRequest {
  LogPlace to;
  std::optional<std::string> topic;
  std::optional<int32_t> partition;
  bool redeliver = false;  // Forget the IDs delivered from the new position on.
  bool keep_ids = false;
};

struct ResetStep {
  Position from;
  NextOffset to{};
  std::string topic_id;
  bool recreated = false;
  int64_t deleted = 0;  // How many of the offsets passed over Kafka no longer has.

  bool goes_back() const { return !recreated && to < from.next; }
};

class Repair {
 public:
  Repair(const ConnectorConfig& config, Cluster& cluster, Ledger& ledger)
      : config_(config), cluster_(cluster), ledger_(ledger) {}

  // Changes nothing. Bad data means that the request is wrong.
  absl::StatusOr<std::vector<ResetStep>> PlanReset(const ResetRequest& request);
  absl::Status Reset(const ResetRequest& request, absl::Span<const ResetStep> plan);

  // Makes a dead letter of the record that is next in its partition.
  absl::Status SkipRecord(const Partition& partition, Offset offset, Reader& reader);

  // Empties the window, and accepts the config's dedup.id and scope.
  absl::Status ForgetIds();

  // The records in requests that may have been sent. Changes nothing.
  absl::StatusOr<int64_t> CountInDoubt();
  // Gives up those requests, so that their records get new ones, with new keys.
  absl::Status Replan();

 private:
  absl::StatusOr<LedgerState> RequireLedger();
  absl::StatusOr<Lease> ClaimAll(bool forget_ids);
  absl::Status Amend(absl::FunctionRef<absl::StatusOr<LedgerUpdate>(const Lease&)> make);
  absl::Status FitPlan(Position& position);
  absl::Status ForgetFrom(const Partition& partition, NextOffset from, LedgerUpdate& update);

  const ConnectorConfig& config_;
  Cluster& cluster_;
  Ledger& ledger_;
};

}  // namespace oncesink
