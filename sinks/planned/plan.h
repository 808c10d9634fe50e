// A sink that cannot roll back stores what it is about to do, so that a successor does the same.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "base/status.h"
#include "idempotency/ledger/position.h"
#include "sinks/unfinished.h"

namespace oncesink::planned {

// What the plan says of one record past its partition's position.
struct PlanEntry {
  enum class Mark : uint8_t {
    kOpen,     // It is in no request, and is judged anew. So is a copy that waits for its original.
    kPlanned,  // It is in a request that may have been sent.
    kDelivered,
    kRejected,
    kFiltered,
    kReplaced,
    // It is a copy of a committed delivery. Were it judged anew after that had expired, it would be
    // sent out of turn.
    kDuplicate,
  };

  Offset offset{};
  uint32_t turn = 0;  // Its place among the planned records of all partitions.
  Mark mark = Mark::kOpen;
  uint32_t attempt = 0;  // How often it has been given up, to be sent anew under another key.
  Offset first{};        // The first record of the request that it is planned in.
  uint32_t digest = 0;   // A hash of that request's key and body.
  // If the record at that offset has another epoch, the log was cut back and it is another record.
  int32_t leader_epoch = kNoLeaderEpoch;
  std::string reason;  // Why it is rejected.

  void StartOver() {
    mark = Mark::kOpen;
    ++attempt;
  }
  friend bool operator==(const PlanEntry&, const PlanEntry&) = default;
};

using Mark = PlanEntry::Mark;

// This is a stored format: see docs/ledger.md. The entries are in the order of their offsets.
std::string PackPlan(absl::Span<const PlanEntry> entries);
// Leaves out the entries that the position has passed.
absl::StatusOr<std::vector<PlanEntry>> UnpackPlan(const Position& position);

// Starts over the planned records for which `chosen` holds.
absl::Status StartOverIf(Position& position, absl::FunctionRef<bool(const PlanEntry&)> chosen);

// This is the ListUnfinished of every planned sink.
absl::StatusOr<std::vector<UnfinishedRecord>> ListPlanned(const Position& position);

}  // namespace oncesink::planned
