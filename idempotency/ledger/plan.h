// A sink that cannot roll back stores what it is about to do, so that a successor does the same.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "base/status.h"
#include "idempotency/ledger/position.h"

namespace oncesink {

// One record past its partition's position.
struct PlanEntry {
  enum class Mark : uint8_t {
    kOpen,     // In no request, and judged anew: a copy that waits for its original is so.
    kPlanned,  // In a request that may have been sent.
    kDelivered,
    kRejected,
    kFiltered,
    kReplaced,
    kDuplicate,  // Of a committed delivery. Were that to expire first, it would be sent out of
                 // turn.
  };

  Offset offset{};
  uint32_t turn = 0;  // Its place among the planned records of all partitions.
  Mark mark = Mark::kOpen;
  uint32_t attempt = 0;  // How often it has been given up, to be sent anew under another key.
  Offset first{};        // If planned: its request's first record,
  uint32_t digest = 0;   // and a hash of that request's key and body.
  int32_t leader_epoch =
      kNoLeaderEpoch;  // With another, the log was cut and this is another record.
  std::string reason;  // If rejected.

  void StartOver() {
    mark = Mark::kOpen;
    ++attempt;
  }
  friend bool operator==(const PlanEntry&, const PlanEntry&) = default;
};

// A stored format: see docs/ledger.md. The entries are in the order of their offsets.
std::string PackPlan(absl::Span<const PlanEntry> entries);
// Without the entries that the position has passed.
absl::StatusOr<std::vector<PlanEntry>> UnpackPlan(const Position& position);

// Starts over the planned records for which `chosen` holds.
absl::Status StartOverIf(Position& position, absl::FunctionRef<bool(const PlanEntry&)> chosen);

// Where the plan ends, or the position if there is none.
NextOffset PlanEnd(const Position& position);
inline bool HasPlan(const Position& position) { return PlanEnd(position) > position.next; }

}  // namespace oncesink
