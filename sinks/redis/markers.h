// A cluster's slots each have a marker, which says for each partition how many steps the slot has
// had, and which was the last. The ledger has the sum of those counts. A slot that loses a write
// loses its marker's change with it, so the sum falls short from then on.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "clients/redis/cluster.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink::redis_sink {

// What the ledger keeps of one partition, as Position::sink_state. This is a stored format: see
// docs/ledger.md.
struct StepState {
  static absl::StatusOr<StepState> Of(const Position& position);
  std::string Pack() const;

  std::string series;  // It names the partition in the markers. It is empty before the first step.
  int64_t step = 0;    // The last that was planned.
  bool is_open = false;  // That step may be unfinished, and `total` leaves it out.
  int64_t total = 0;
  std::string anomaly;  // Why a record that counts as written is not whole.
};

// What a worker knows of the markers. One thread at a time uses it.
class Markers {
 public:
  // What one partition's markers have been seen to say.
  struct Known {
    std::vector<uint32_t> counts = std::vector<uint32_t>(redis::kSlots);
    int64_t total = 0;
    int64_t last_step = 0;
    std::string accepted_anomaly;
  };

  Markers(redis::Cluster& cluster, const LedgerConfig& ledger);

  std::string KeyOf(redis::Slot slot) const;

  // Reads the markers of those partitions whose markers are not known under this lease. It needs an
  // operator if they do not agree with the ledger, and none has accepted that.
  absl::Status Audit(const Lease& lease);
  // Does the same while workers may be writing, and keeps nothing.
  absl::Status AuditBesideWorkers(const LedgerState& state);
  void Forget() { known_.clear(); }
  // It grows whenever Audit has read markers.
  int64_t audits() const { return audits_; }

  // The series must have been audited, or be new.
  Known& Of(const std::string& series) { return known_[series]; }

  absl::Status DeleteAll();

 private:
  struct Audited {
    const Position* position = nullptr;
    StepState state;
    Known known;
    int64_t in_open_step = 0;  // So many slots have had it.
  };
  using BySeries = std::map<std::string, Audited, std::less<>>;

  absl::Status Read(BySeries& partitions);
  absl::Status Judge(BySeries& partitions, bool is_owner);
  absl::Status ForEachMarker(
      std::string_view command,
      absl::FunctionRef<absl::Status(redis::Slot, const redis::Reply&)> visit);

  redis::Cluster& cluster_;
  const std::string root_;
  std::string token_;
  int64_t audits_ = 0;
  std::map<std::string, Known> known_;
};

}  // namespace oncesink::redis_sink
