// Retiring one topic. Its positions stay, so that it goes on from there if it is ever read again.

#include "base/text.h"
#include "connector/repair/repair.h"

namespace oncesink {
namespace {

constexpr size_t kChunksPerWrite = 10'000;

}  // namespace

absl::StatusOr<std::vector<Position>> Repair::PlanRetirement(const std::string& topic) {
  if (config_.Reads(topic)) {
    return BadData("the connector still reads topic ", topic, "; take it out of ",
                   config_.topics_regex ? "topics_regex" : "topics", " on every worker first");
  }
  ASSIGN_OR_RETURN(const LedgerState state, RequireLedger());
  std::vector<Position> positions;
  std::vector<std::string> others;
  for (const Ownership& stored : state.partitions) {
    if (stored.position.partition.topic == topic) {
      positions.push_back(stored.position);
    } else {
      others.push_back(stored.position.partition.topic);
    }
  }
  if (positions.empty())
    return BadData("the ledger has no topic ", Quoted(topic), Suggestion(topic, others));
  return positions;
}

absl::Status Repair::RetireTopic(const std::string& topic) {
  ASSIGN_OR_RETURN(const LedgerState state, RequireLedger());
  for (bool has_more = true; has_more;) {
    RETURN_IF_ERROR(Amend([&](const Lease& lease) -> absl::StatusOr<LedgerUpdate> {
      LedgerUpdate update;
      std::vector<Partition> partitions;
      for (Position position : lease.positions) {
        if (position.partition.topic != topic) continue;
        partitions.push_back(position.partition);
        position.set_retired(true);
        update.moves.push_back({position.next, position});
      }
      // In a scope that goes on, the IDs expire by the progress of its other topics.
      if (state.recipe.scope != "connector") {
        ASSIGN_OR_RETURN(update.dropped_chunks, ledger_.ListChunks(partitions));
      }
      has_more = update.dropped_chunks.size() > kChunksPerWrite;
      if (has_more) update.dropped_chunks.resize(kChunksPerWrite);
      return update;
    }));
  }
  return absl::OkStatus();
}

}  // namespace oncesink
