#include "sinks/planned/step_state.h"

#include "base/bytes.h"

namespace oncesink::planned {
namespace {

// Redis Cluster's state has the version 1.
constexpr uint64_t kVersionOfSteps = 2;

}  // namespace

absl::StatusOr<StepState> StepState::Of(const Position& position, std::string_view store) {
  ByteReader in(position.sink_state);
  const uint64_t version = in.has_more() ? in.Varint() : 0;
  if (version > kVersionOfSteps)
    return NeedsOperator("the ledger's state for ", position.partition, " is of a later oncesink");
  if (version == kVersionOfSteps) {
    // A braced list is evaluated in order.
    StepState state = {std::string(in.Sized()), in.Varint(), std::string(in.Sized()),
                       std::string(in.Sized())};
    if (!in.ok() || in.has_more())
      return NeedsOperator("the ledger's state for ", position.partition,
                           " is damaged; restore it");
    if (state.store == store) return state;
  }
  return StepState{std::string(store)};
}

std::string StepState::Pack() const {
  std::string packed;
  AppendVarint(kVersionOfSteps, packed);
  AppendSized(store, packed);
  AppendVarint(attempts, packed);
  AppendSized(fence, packed);
  AppendSized(note, packed);
  return packed;
}

}  // namespace oncesink::planned
