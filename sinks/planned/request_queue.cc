#include "sinks/planned/request_queue.h"

#include "absl/container/flat_hash_map.h"

namespace oncesink::planned {

absl::StatusOr<RequestQueue> RequestQueue::Of(BatchPlan& plan, RequestPlanner& planner) {
  RequestQueue queue(plan, planner);
  std::vector<Index> item_of(plan.batch().arrivals.size(), kNone);
  queue.Gather(item_of);
  RETURN_IF_ERROR(queue.Link(item_of));
  std::vector<Index> unblocked;
  for (Index index = 0; index < queue.items_.size(); ++index) {
    if (queue.items_[index].blockers == 0) unblocked.push_back(index);
  }
  queue.Release(std::move(unblocked));
  return queue;
}

void RequestQueue::Gather(std::vector<Index>& item_of) {
  const Batch& batch = plan_->batch();
  const Verdicts& verdicts = plan_->verdicts();
  // What follows the last request can hold up none.
  size_t end = batch.arrivals.size();
  while (end > 0 && (*plan_)[end - 1].mark != Mark::kPlanned) --end;
  items_.reserve(end);

  // A request is known by its slot and its first offset.
  absl::flat_hash_map<std::pair<uint32_t, Offset>, Index> requests;
  requests.reserve(end);
  for (uint32_t i = 0; i < end; ++i) {
    const PlanEntry& entry = (*plan_)[i];
    const std::optional<size_t> original = verdicts.copy_before(i);
    const bool waits =
        verdicts[i] == Verdict::kDuplicate && original && item_of[*original] != kNone;
    if (!waits && (!verdicts.is_write(i) || entry.mark == Mark::kDelivered)) continue;

    item_of[i] = static_cast<Index>(items_.size());
    if (!waits && entry.mark == Mark::kPlanned)
      item_of[i] =
          requests.try_emplace({batch.arrivals[i].slot, entry.first}, item_of[i]).first->second;
    if (item_of[i] == items_.size()) items_.emplace_back();
    items_[item_of[i]].members.push_back(i);
  }
}

absl::Status RequestQueue::Link(absl::Span<const Index> item_of) {
  const Verdicts& verdicts = plan_->verdicts();
  absl::flat_hash_map<size_t, Index> last_in_lane;
  last_in_lane.reserve(items_.size());
  for (Index index = 0; index < items_.size(); ++index) {
    Item& item = items_[index];
    const uint32_t first = item.members.front();
    const Route* route = nullptr;
    if (verdicts.is_write(first) && (*plan_)[first].mark == Mark::kPlanned) {
      ASSIGN_OR_RETURN(route, planner_->RouteOf(item.members));
      item.route = route;
      item.key = planner_->KeyOf(item.members);
    } else {
      route = planner_->LikelyRouteOf(first);
      if (!verdicts.is_write(first)) Follow(item_of[*verdicts.copy_before(first)], index);
    }
    for (const uint32_t i : item.members) {
      const std::optional<size_t> lane =
          route != nullptr ? planner_->LaneOf(*route, i) : std::nullopt;
      if (lane)
        Follow(std::exchange(last_in_lane.try_emplace(*lane, index).first->second, index), index);
    }
  }
  return absl::OkStatus();
}

void RequestQueue::Follow(Index earlier, Index later) {
  if (earlier == later) return;
  items_[earlier].followers.push_back(later);
  ++items_[later].blockers;
}

// A copy that is still a duplicate needs no request. One that has become a write holds its lane
// until the next commit has planned it.
void RequestQueue::Release(std::vector<Index> unblocked) {
  while (!unblocked.empty()) {
    const Index index = unblocked.back();
    unblocked.pop_back();
    const Item& item = items_[index];
    if (item.route != nullptr) {
      ready_.push_back(index);
    } else if (!plan_->verdicts().is_write(item.members.front())) {
      for (const Index follower : item.followers) {
        if (--items_[follower].blockers == 0) unblocked.push_back(follower);
      }
    }
  }
}

void RequestQueue::Finish(Index index) {
  for (const Index follower : items_[index].followers) {
    if (--items_[follower].blockers == 0) Release({follower});
  }
}

std::string RequestQueue::PlaceOf(Index index) const {
  const Members& members = items_[index].members;
  const std::string first = plan_->batch().record(members.front()).place();
  return members.size() == 1 ? first
                             : absl::StrCat(members.size(), " records from ", first, " to ",
                                            plan_->batch().record(members.back()).offset);
}

void RequestQueue::OnDelivered(Index index) {
  for (const uint32_t i : items_[index].members) (*plan_)[i].mark = Mark::kDelivered;
  Finish(index);
}

void RequestQueue::OnRefused(Index index, std::string_view reason) {
  const Item& item = items_[index];
  // The endpoint has applied none of it, and has not said which record is at fault.
  if (item.members.size() > 1) return planner_->Split(*item.route, item.members);
  if (!MayStart(index)) return (*plan_)[item.members.front()].StartOver();
  plan_->Reject(item.members.front(), reason);
  Finish(index);
}

void RequestQueue::OnItems(Index index, absl::Span<const Answer::Item> outcomes) {
  const Members& members = items_[index].members;
  bool is_settled = true;
  for (size_t at = 0; at < members.size(); ++at) {
    const uint32_t i = members[at];
    if (outcomes.at(at).kind == Answer::Kind::kDelivered) {
      (*plan_)[i].mark = Mark::kDelivered;
    } else if (outcomes[at].kind == Answer::Kind::kRefused && i < plan_->verdicts().size()) {
      plan_->Reject(i, outcomes[at].problem);
    } else {
      (*plan_)[i].StartOver();
      is_settled = false;
    }
  }
  if (is_settled) Finish(index);
}

}  // namespace oncesink::planned
