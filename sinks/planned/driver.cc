#include "sinks/planned/driver.h"

#include <algorithm>

namespace oncesink::planned {
namespace {

// Each member points into the one before it.
struct StoredRequests final : Encoded {
  using Encoded::Encoded;

  std::optional<BatchPlan> plan;
  std::optional<RequestPlanner> planner;
  std::optional<RequestQueue> queue;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Encoded>> Driver::Encode(const Batch& batch,
                                                        const Verdicts& judged) const {
  auto stored = std::make_unique<StoredRequests>(judged);
  ASSIGN_OR_RETURN(stored->plan, BatchPlan::Of(batch, stored->verdicts));
  stored->planner.emplace(format_, ledger_name_, *stored->plan);
  ASSIGN_OR_RETURN(stored->queue, RequestQueue::Of(*stored->plan, *stored->planner));
  const bool has_plan = std::ranges::any_of(batch.lease.positions, HasUnfinished);
  if (!has_plan) stored->planner->PlanOpenWrites();
  stored->is_foreseeable = has_plan && !stored->plan->HasOpenWrites();
  return stored;
}

absl::StatusOr<Committed> Driver::Commit(const Batch& batch, Encoded& encoded) {
  auto& stored = static_cast<StoredRequests&>(encoded);
  Verdicts& verdicts = stored.verdicts;
  BatchPlan& plan = *stored.plan;

  if (std::exchange(token_, batch.lease.token) != batch.lease.token) unsent_.clear();
  ASSIGN_OR_RETURN(const RequestSender::Round round,
                   ledger_.UnlessReplaced(batch.lease, sender_.Run(*stored.queue, batch.deadline)));
  for (const RequestId id : round.started) unsent_.erase(id);

  const bool is_late = clock_.Steady() >= batch.deadline;
  if (std::ranges::any_of(batch.lease.positions, HasUnfinished)) {
    if (!is_late) stored.planner->PlanOpenWrites();
  } else if (is_late) {
    // Encode has planned them, and they would never be sent.
    plan.OpenPlanned();
  }
  const size_t settled = plan.CountSettled();
  const bool goes_on = settled < verdicts.size() || round.awaits_answers;
  if (is_late || (!goes_on && !verdicts.halt().ok())) ForgetUnsent(*stored.queue, plan);
  std::optional<Delay> delay;
  if (goes_on) {
    verdicts.EndBefore(settled);
    delay = {round.trouble, /*is_final=*/is_late && !round.awaits_answers};
  }

  LedgerUpdate update = UpdateFor(batch, verdicts, plan.PositionsToStore());
  if (!update.moves.empty()) RETURN_IF_ERROR(ledger_.Write(batch.lease, update));
  unsent_.insert(stored.planner->new_requests().begin(), stored.planner->new_requests().end());
  return Committed{std::move(verdicts), std::move(update), std::move(delay)};
}

// This comes before a stop, so that what nobody has seen does not bind the next config.
void Driver::ForgetUnsent(const RequestQueue& queue, BatchPlan& plan) {
  for (const RequestQueue::Item& item : queue.items()) {
    if (item.route == nullptr || unsent_.erase(item.id()) == 0) continue;
    for (const uint32_t i : item.members) plan[i].mark = Mark::kOpen;
  }
}

}  // namespace oncesink::planned
