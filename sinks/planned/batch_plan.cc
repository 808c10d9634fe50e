#include "sinks/planned/batch_plan.h"

#include "absl/container/flat_hash_set.h"
#include "base/log.h"

namespace oncesink::planned {

absl::StatusOr<BatchPlan> BatchPlan::Of(const Batch& batch, Verdicts& verdicts) {
  std::vector<std::vector<PlanEntry>> stored;
  for (const Position& position : batch.lease.positions) {
    ASSIGN_OR_RETURN(stored.emplace_back(), UnpackPlan(position));
  }
  BatchPlan plan(batch, verdicts);
  MatchArrivals(batch.arrivals, std::move(stored),
                [&](size_t i, PlanEntry entry) { plan[i] = std::move(entry); });
  return plan;
}

void BatchPlan::Reject(size_t i, std::string_view reason) {
  verdicts_->Reject(i, reason);
  entries_[i].mark = Mark::kRejected;
}

bool BatchPlan::HasOpenWrites() const {
  for (size_t i = 0; i < verdicts_->size(); ++i) {
    if (verdicts_->is_write(i) && entries_[i].mark == Mark::kOpen) return true;
  }
  return false;
}

void BatchPlan::OpenPlanned() {
  for (PlanEntry& entry : entries_) {
    if (entry.mark == Mark::kPlanned) entry.mark = Mark::kOpen;
  }
}

size_t BatchPlan::CountSettled() const {
  size_t i = 0;
  while (i < verdicts_->size() && (!verdicts_->is_write(i) || entries_[i].mark == Mark::kDelivered))
    ++i;
  return i;
}

// A copy past the TTL is a write, but would not be if one in between took its original's place.
bool BatchPlan::AwaitsEarlierCopy(size_t i) const {
  for (std::optional<size_t> before = verdicts_->copy_before(i); before;
       before = verdicts_->copy_before(*before)) {
    if (verdicts_->is_write(*before)) return entries_[*before].mark != Mark::kDelivered;
  }
  return false;
}

// An exact copy would be refused as its original is, and is too common to end a request for.
bool BatchPlan::MayYetBeWritten(size_t i) const {
  if ((*verdicts_)[i] != Verdict::kDuplicate || !verdicts_->copy_before(i)) return false;
  const size_t before = *verdicts_->copy_before(i);
  return entries_[before].mark != Mark::kDelivered &&
         batch_->record(before).value_bytes != batch_->record(i).value_bytes;
}

// Such a copy is a duplicate only if that write is delivered.
std::vector<bool> BatchPlan::FindCopiesOfWrites() const {
  std::vector<bool> found(entries_.size());
  for (size_t i = 0; i < found.size(); ++i) {
    if (const std::optional<size_t> before = verdicts_->copy_before(i))
      found[i] = SpendsId((*verdicts_)[*before]) || found[*before];
  }
  return found;
}

// The connector stops so that a cause is mended. The records that it stops for must then be tried
// again, unless a copy has taken their place.
std::vector<bool> BatchPlan::FindToTryAgain() const {
  const Verdicts& verdicts = *verdicts_;
  std::vector<bool> found(entries_.size());
  if (verdicts.halt().ok()) return found;
  absl::flat_hash_set<Fingerprint> ids_in_requests;
  for (size_t i = verdicts.size(); i < entries_.size(); ++i) {
    const std::optional<Fingerprint>& id = batch_->arrivals[i].id;
    const Mark mark = entries_[i].mark;
    if (id && verdicts.is_write(i) && (mark == Mark::kPlanned || mark == Mark::kDelivered))
      ids_in_requests.insert(*id);
  }
  for (size_t i = verdicts.size(); i < entries_.size(); ++i) {
    if (verdicts.halts_for_a_run() && SpendsId(verdicts[i])) break;
    const std::optional<Fingerprint>& id = batch_->arrivals[i].id;
    found[i] = !id || !ids_in_requests.contains(*id);
  }
  return found;
}

PlanEntry BatchPlan::EntryToStore(size_t i, bool is_copy_of_write, bool try_again) const {
  PlanEntry entry = entries_[i];
  entry.offset = batch_->record(i).offset;
  entry.leader_epoch = batch_->record(i).leader_epoch;
  switch ((*verdicts_)[i]) {
    case Verdict::kWrite:
      break;
    case Verdict::kDuplicate:
      entry.mark = is_copy_of_write ? Mark::kOpen : Mark::kDuplicate;
      break;
    case Verdict::kFiltered:
      entry.mark = Mark::kFiltered;
      break;
    case Verdict::kReplaced:
      entry.mark = Mark::kReplaced;
      break;
    case Verdict::kRejected:
      if (!try_again) {
        entry.mark = Mark::kRejected;
        entry.reason = Presentable(verdicts_->reason(i));
      } else if (entry.mark == Mark::kRejected) {
        // The endpoint may remember its refusal under the old key.
        entry.StartOver();
      } else {
        entry.mark = Mark::kOpen;
      }
      break;
  }
  return entry;
}

std::vector<Position> BatchPlan::PositionsToStore(size_t first) const {
  const std::vector<bool> is_copy_of_write = FindCopiesOfWrites();
  const std::vector<bool> try_again = FindToTryAgain();
  std::vector<PlanEntry> rest;
  rest.reserve(entries_.size() - first);
  for (size_t i = first; i < entries_.size(); ++i) {
    rest.push_back(EntryToStore(i, is_copy_of_write[i], try_again[i]));
    rest.back().turn = static_cast<uint32_t>(i - first);
  }
  // What follows the last record with a history can be decided afresh.
  while (!rest.empty() && rest.back().attempt == 0 &&
         (rest.back().mark == Mark::kOpen || rest.back().mark >= Mark::kFiltered))
    rest.pop_back();

  std::vector<Position> positions = batch_->lease.positions;
  std::vector<std::vector<PlanEntry>> by_slot(positions.size());
  for (PlanEntry& entry : rest)
    by_slot[batch_->arrivals[first + entry.turn].slot].push_back(std::move(entry));
  for (size_t slot = 0; slot < positions.size(); ++slot)
    positions[slot].plan = PackPlan(by_slot[slot]);
  return positions;
}

}  // namespace oncesink::planned
