#include "sinks/http/agenda.h"

namespace oncesink::http_sink {

using Mark = PlanEntry::Mark;

absl::StatusOr<Agenda> Agenda::Of(Draft& draft) {
  Agenda agenda(draft);
  std::vector<Id> errand_of(draft.batch().input_size(), kNone);
  agenda.Gather(errand_of);
  RETURN_IF_ERROR(agenda.Link(errand_of));
  std::vector<Id> unblocked;
  for (Id id = 0; id < agenda.errands_.size(); ++id) {
    if (agenda.errands_[id].blockers == 0) unblocked.push_back(id);
  }
  agenda.Release(std::move(unblocked));
  return agenda;
}

void Agenda::Gather(std::vector<Id>& errand_of) {
  const Batch& batch = draft_->batch();
  // What follows the last request can hold up none.
  size_t end = batch.input_size();
  while (end > 0 && draft_->entry(end - 1).mark != Mark::kPlanned) --end;
  errands_.reserve(end);

  absl::flat_hash_map<std::pair<uint32_t, Offset>, Id> requests;  // By slot and first offset.
  requests.reserve(end);
  for (uint32_t i = 0; i < end; ++i) {
    const PlanEntry& entry = draft_->entry(i);
    const std::optional<size_t> original = batch.copy_before(i);
    const bool waits =
        batch.verdict(i) == Verdict::kDuplicate && original && errand_of[*original] != kNone;
    if (!waits && (!batch.is_write(i) || entry.mark == Mark::kDelivered)) continue;

    errand_of[i] = static_cast<Id>(errands_.size());
    if (!waits && entry.mark == Mark::kPlanned)
      errand_of[i] = requests.try_emplace({batch.slot(i), entry.first}, errand_of[i]).first->second;
    if (errand_of[i] == errands_.size()) errands_.emplace_back();
    errands_[errand_of[i]].members.push_back(i);
  }
}

absl::Status Agenda::Link(absl::Span<const Id> errand_of) {
  const Batch& batch = draft_->batch();
  absl::flat_hash_map<size_t, Id> last_in_lane;
  last_in_lane.reserve(errands_.size());
  for (Id id = 0; id < errands_.size(); ++id) {
    Errand& errand = errands_[id];
    const uint32_t first = errand.members.front();
    const Route* route = nullptr;
    if (batch.is_write(first) && draft_->entry(first).mark == Mark::kPlanned) {
      ASSIGN_OR_RETURN(route, draft_->RouteOf(errand.members));
      errand.route = route;
      errand.key = draft_->KeyOf(errand.members);
    } else {
      route = draft_->composer().RouteOf(batch.record(first)).value_or(nullptr);
      if (!batch.is_write(first)) Follow(errand_of[*batch.copy_before(first)], id);
    }
    for (const uint32_t i : errand.members) {
      const std::optional<size_t> lane =
          route != nullptr ? draft_->LaneOf(*route, i) : std::nullopt;
      if (lane) Follow(std::exchange(last_in_lane.try_emplace(*lane, id).first->second, id), id);
    }
  }
  return absl::OkStatus();
}

void Agenda::Follow(Id earlier, Id later) {
  if (earlier == later) return;
  errands_[earlier].followers.push_back(later);
  ++errands_[later].blockers;
}

// A copy that is still a duplicate needs no request. One that has become a write holds its lane
// until the next commit has planned it.
void Agenda::Release(std::vector<Id> unblocked) {
  while (!unblocked.empty()) {
    const Id id = unblocked.back();
    unblocked.pop_back();
    const Errand& errand = errands_[id];
    if (errand.route != nullptr) {
      ready_.push_back(id);
    } else if (!draft_->batch().is_write(errand.members.front())) {
      for (const Id follower : errand.followers) {
        if (--errands_[follower].blockers == 0) unblocked.push_back(follower);
      }
    }
  }
}

void Agenda::Finish(Id id) {
  for (const Id follower : errands_[id].followers) {
    if (--errands_[follower].blockers == 0) Release({follower});
  }
}

std::string Agenda::PlaceOf(Id id) const {
  const Members& members = errands_[id].members;
  const std::string first = draft_->batch().record(members.front()).place();
  return members.size() == 1 ? first
                             : absl::StrCat(members.size(), " records from ", first, " to ",
                                            draft_->batch().record(members.back()).offset);
}

void Agenda::OnDelivered(Id id) {
  for (const uint32_t i : errands_[id].members) draft_->entry(i).mark = Mark::kDelivered;
  Finish(id);
}

void Agenda::OnRefused(Id id, std::string_view reason) {
  const Errand& errand = errands_[id];
  // The endpoint has applied none of it, and has not said which record is at fault.
  if (errand.members.size() > 1) return draft_->Split(*errand.route, errand.members);
  if (!MayStart(id)) return draft_->entry(errand.members.front()).StartOver();
  draft_->batch().Reject(errand.members.front(), reason);
  Finish(id);
}

}  // namespace oncesink::http_sink
