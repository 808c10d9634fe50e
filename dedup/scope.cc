#include "dedup/scope.h"

#include <algorithm>

#include "absl/log/check.h"

namespace oncesink {
namespace {

constexpr size_t kSmallChunk = 256;
constexpr size_t kFewestToMerge = 8;
// In one update, merged or expired: a store may serve nobody else meanwhile.
constexpr size_t kMostToDrop = 1000;

}  // namespace

size_t Scope::bytes() const {
  return window_.bytes() + chunks_.size() * sizeof(std::pair<Key, Partition>);
}

std::vector<ChunkRef> Scope::Reconcile(std::vector<ChunkRef> stored) {
  // The partitions may differ now, and a position may have been reset.
  goal_.reset();
  const auto cached = [&](const ChunkRef& chunk) {
    return chunks_.contains({chunk.committed_ms, chunk.id});
  };
  if (std::cmp_not_equal(std::ranges::count_if(stored, cached), chunks_.size())) {
    window_ = {};
    chunks_.clear();
    crumbs_.clear();
  }
  std::erase_if(stored, cached);
  return stored;
}

absl::Status Scope::AddLoaded(const Chunk& chunk) {
  ASSIGN_OR_RETURN(const std::vector<Delivery> deliveries, Unpack(chunk));
  window_.Add(deliveries, chunk.ref.committed_ms);
  Remember(chunk.ref);
  return absl::OkStatus();
}

void Scope::AddCommitted(const Chunk& chunk) {
  const std::vector<Delivery> deliveries = Unpack(chunk).value();
  CHECK(!window_.HasExpired(chunk.ref.committed_ms));
  window_.Add(deliveries, chunk.ref.committed_ms);
  Remember(chunk.ref);
  if (deliveries.size() >= kSmallChunk) return;

  std::deque<Crumbs>& runs = crumbs_[chunk.ref.partition];
  if (runs.empty() || IsFull(runs.back(), chunk.ref.committed_ms))
    runs.push_back({.first_ms = chunk.ref.committed_ms});
  runs.back().chunks.push_back(chunk.ref);
  runs.back().deliveries.append_range(deliveries);
}

// A merged chunk lives as long as its newest part, so it may not span much of the TTL.
bool Scope::IsFull(const Crumbs& crumbs, int64_t now_ms) const {
  return crumbs.deliveries.size() >= kSmallChunk ||
         absl::Milliseconds(now_ms - crumbs.first_ms) > ttl_ / 8;
}

void Scope::Observe(const LogEnds& latest, absl::Span<const Position* const> positions) {
  if (ttl_ == absl::InfiniteDuration()) return;
  CheckGoal(positions);
  // A goal stays until it is reached, or a worker that is always a little behind would reach none.
  if (goal_) return;
  Goal goal = {latest.at};
  for (const Position* position : positions) {
    const auto end = latest.ends.find(position->partition);
    if (end == latest.ends.end()) return;
    goal.ends.push_back(end->second);
  }
  goal_ = std::move(goal);
  CheckGoal(positions);
}

void Scope::CheckGoal(absl::Span<const Position* const> positions) {
  const auto reached = [](const Position* position, NextOffset end) {
    return position->next >= end;
  };
  if (!goal_ || !std::ranges::equal(positions, goal_->ends, reached)) return;
  window_.ExpireThrough(absl::ToUnixMillis(goal_->at - ttl_));
  goal_.reset();
}

bool Scope::Tidy(LedgerUpdate& update, absl::FunctionRef<ChunkId()> new_id) {
  const auto has_room = [&] { return update.dropped_chunks.size() < kMostToDrop; };
  // Its first chunk is about to go.
  for (auto& [partition, runs] : crumbs_)
    std::erase_if(runs, [&](const Crumbs& run) { return window_.HasExpired(run.first_ms); });
  while (has_room() && !chunks_.empty() && window_.HasExpired(chunks_.begin()->first.first)) {
    const auto& [key, partition] = *chunks_.begin();
    update.dropped_chunks.push_back({key.second, partition, key.first});
    chunks_.erase(chunks_.begin());
  }

  for (auto& [partition, runs] : crumbs_) {
    for (; has_room() && runs.size() > 1; runs.pop_front()) {
      if (runs.front().chunks.size() > 1) Merge(runs.front(), new_id(), update);
    }
    if (has_room() && !runs.empty() && runs.back().chunks.size() >= kFewestToMerge)
      Merge(runs.back(), new_id(), update);
  }
  return window_.Sweep() || !has_room();
}

void Scope::Merge(Crumbs& crumbs, ChunkId id, LedgerUpdate& update) {
  ChunkRef merged = std::ranges::max(crumbs.chunks, {}, &ChunkRef::committed_ms);
  merged.id = id;
  for (const ChunkRef& part : crumbs.chunks) chunks_.erase({part.committed_ms, part.id});
  update.dropped_chunks.append_range(crumbs.chunks);
  update.new_chunks.push_back({merged, Pack(crumbs.deliveries)});
  Remember(merged);
  crumbs.chunks = {merged};
}

}  // namespace oncesink
