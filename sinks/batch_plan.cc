// The part of Batch that serves sinks which plan.

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/log/check.h"
#include "base/log.h"
#include "sinks/batch.h"

namespace oncesink {

using Mark = PlanEntry::Mark;

// What an earlier attempt decided holds, whatever the config says now: requests may have gone out.
void Batch::FollowPlan() {
  if (std::ranges::none_of(lease_.positions, HasPlan)) return;
  std::vector<std::vector<PlanEntry>> stored;
  stored.reserve(lease_.positions.size());
  for (const Position& position : lease_.positions) stored.push_back(UnpackPlan(position).value());
  std::vector<size_t> next(stored.size());

  plan_.resize(items_.size());
  for (size_t i = 0; i < items_.size(); ++i) {
    const uint32_t slot = input_.arrivals[i].slot;
    size_t& at = next[slot];
    while (at < stored[slot].size() && stored[slot][at].offset < record(i).offset) ++at;
    if (at == stored[slot].size() || stored[slot][at].offset != record(i).offset) continue;
    if (stored[slot][at].leader_epoch != record(i).leader_epoch) continue;
    PlanEntry& entry = plan_[i] = std::move(stored[slot][at++]);
    items_[i].was_planned = true;
    if (is_in_request(i)) items_[i].verdict = Verdict::kWrite;
    if (entry.mark == Mark::kFiltered) items_[i].verdict = Verdict::kFiltered;
    if (entry.mark == Mark::kDuplicate) items_[i].verdict = Verdict::kDuplicate;
    if (entry.mark != Mark::kRejected) continue;
    items_[i].verdict = Verdict::kRejected;
    reasons_[i] = std::move(entry.reason);
  }
}

bool Batch::is_in_request(size_t i) const {
  return !plan_.empty() && (plan_[i].mark == Mark::kPlanned || plan_[i].mark == Mark::kDelivered);
}

absl::Span<PlanEntry> Batch::plan() {
  update_.reset();
  plan_.resize(items_.size());
  return absl::MakeSpan(plan_);
}

void Batch::Postpone(size_t size, Delay delay) {
  CHECK_LE(size, size_);
  size_ = size;
  whole_ = false;
  halt_ = absl::OkStatus();
  update_.reset();
  delay_ = std::move(delay);
}

PlanEntry Batch::EntryToStore(size_t i, bool try_again) const {
  PlanEntry entry = plan_[i];
  entry.offset = record(i).offset;
  entry.leader_epoch = record(i).leader_epoch;
  switch (verdict(i)) {
    case Verdict::kWrite:
      break;
    case Verdict::kDuplicate:
      entry.mark = items_[i].follows_write ? Mark::kOpen : Mark::kDuplicate;
      break;
    case Verdict::kFiltered:
      entry.mark = Mark::kFiltered;
      break;
    case Verdict::kReplaced:
      entry.mark = Mark::kReplaced;
      break;
    case Verdict::kRejected:
      if (try_again) {
        reasons_.contains(i) ? entry.StartOver() : void(entry.mark = Mark::kOpen);
      } else {
        entry.mark = Mark::kRejected;
        entry.reason = Presentable(reason(i));
      }
      break;
  }
  return entry;
}

std::vector<std::string> Batch::PackPlans() const {
  absl::flat_hash_set<Fingerprint> ids_in_requests;
  for (size_t i = size_; i < items_.size() && !halt_.ok(); ++i) {
    const std::optional<Fingerprint>& id = input_.arrivals[i].id;
    if (id && is_write(i) && is_in_request(i)) ids_in_requests.insert(*id);
  }
  std::vector<PlanEntry> rest;
  // The connector stops so that a cause is mended. The records that it stops for must then be tried
  // again, unless a copy has taken their place.
  bool stops_for = !halt_.ok();
  for (size_t i = size_; i < items_.size(); ++i) {
    const std::optional<Fingerprint>& id = input_.arrivals[i].id;
    stops_for &= input_.policy.stop || input_.arrivals[size_].halts || !spends_id(i);
    rest.push_back(EntryToStore(i, stops_for && !(id && ids_in_requests.contains(*id))));
    rest.back().turn = static_cast<uint32_t>(i - size_);
  }
  // What follows the last record with a history can be decided afresh.
  while (!rest.empty() && rest.back().attempt == 0 &&
         (rest.back().mark == Mark::kOpen || rest.back().mark >= Mark::kFiltered))
    rest.pop_back();

  std::vector<std::vector<PlanEntry>> by_slot(lease_.positions.size());
  for (PlanEntry& entry : rest) by_slot[slot(size_ + entry.turn)].push_back(std::move(entry));
  std::vector<std::string> packed;
  packed.reserve(by_slot.size());
  for (const std::vector<PlanEntry>& entries : by_slot) packed.push_back(PackPlan(entries));
  return packed;
}

}  // namespace oncesink
