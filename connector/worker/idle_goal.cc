#include "connector/worker/idle_goal.h"

#include "connector/source/log_places.h"

namespace oncesink {

absl::StatusOr<std::optional<Counts>> IdleGoal::Check() {
  if (!goal_) {
    ASSIGN_OR_RETURN(topics_, RequireTopics(config_, cluster_));
    ASSIGN_OR_RETURN(goal_, cluster_.OffsetsAt(PartitionsOf(topics_), Edge::kReadable));
  }
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, ledger_.Read());
  if (!state) return std::nullopt;

  Counts totals;
  std::vector<Position> positions;
  for (const auto& [partition, end] : *goal_) {
    const Ownership* stored = state->Find(partition);
    if (stored == nullptr || stored->position.next < end || stored->position.has_replays())
      return std::nullopt;
    const bool owes_copies = !config_.error_topic.empty() && stored->position.has_uncopied();
    if (owes_copies && Before(stored->position.uncopied_from) < end) return std::nullopt;
    totals += stored->position.counts;
    positions.push_back(stored->position);
  }
  // A position may look far enough only because it belongs to another log.
  RETURN_IF_ERROR(CheckRecipe(state->recipe, config_.dedup.recipe()));
  RETURN_IF_ERROR(CheckAgainstLog(positions, topics_, cluster_));
  return totals;
}

}  // namespace oncesink
