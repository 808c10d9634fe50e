#include "dedup/scope.h"

#include <algorithm>

#include "absl/log/check.h"

namespace oncesink {
namespace {

constexpr size_t kFewestToMerge = 8;
constexpr std::string_view kRebuilding =
    "the IDs on disk are damaged, and will be loaded from the ledger again: ";

}  // namespace

size_t Scope::memory_bytes() const {
  return window_.bytes() + inventory_.bytes() + (disk_ != nullptr ? disk_->memory_bytes() : 0);
}

absl::StatusOr<std::vector<ChunkRef>> Scope::Reconcile(const std::vector<ChunkRef>& stored) {
  if (!std::exchange(has_looked_on_disk_, true)) RETURN_IF_ERROR(AdoptDisk());
  // The partitions may differ now, a position may have been reset, and another owner may have
  // merged the small chunks.
  goal_.reset();
  small_chunks_.clear();
  Inventory::Difference difference = inventory_.Compare(stored);
  window_.ExpireThrough(difference.gone_through_ms);
  const auto is_wrongly_expired = [&](const ChunkRef& chunk) {
    return window_.HasExpired(chunk.committed_ms) && chunk.committed_ms > caught_up_ms_;
  };
  // With no chunk left, the time of the newest, which a fast clock may have set, is best forgotten.
  const bool is_emptied = difference.gone_through_ms > 0 && !inventory_.oldest();
  if (!is_emptied && std::ranges::none_of(stored, is_wrongly_expired))
    return std::move(difference.lacking);
  StartOver();
  return stored;
}

absl::Status Scope::AdoptDisk() {
  absl::StatusOr<std::optional<DiskWindow::Found>> found = DiskWindow::Find(space_, name_);
  if (absl::IsDataLoss(found.status())) {
    log_.Warning(kRebuilding, found.status().message());
    return absl::OkStatus();
  }
  if (!found.ok()) return OnDiskFailure(found.status());
  if (!*found) return absl::OkStatus();
  disk_ = std::move((*found)->disk);
  window_.ExpireThrough((*found)->expired_through_ms);
  std::optional<Inventory> inventory = Inventory::Unpack((*found)->inventory);
  if (inventory) {
    inventory_ = *std::move(inventory);
  } else {
    StartOver();
  }
  return absl::OkStatus();
}

void Scope::StartOver() {
  if (disk_ != nullptr) std::move(*disk_).Remove();
  Clear();
}

void Scope::Clear() {
  disk_.reset();
  window_ = {};
  share_.Resize(0);
  inventory_ = {};
  caught_up_ms_ = 0;
  small_chunks_.clear();
}

absl::StatusOr<bool> Scope::MakeRoom() {
  if (disk_ != nullptr && window_.HasExpired(disk_->newest_ms()))
    std::move(*std::exchange(disk_, nullptr)).Remove();
  share_.Resize(window_.bytes());
  absl::Status status = disk_ != nullptr ? disk_->Poll() : absl::OkStatus();
  const bool spills = status.ok() && share_.must_spill();
  if (spills) status = Spill();
  if (!status.ok()) return OnDiskFailure(status);
  return spills;
}

absl::Status Scope::MakeDisk() {
  if (disk_ != nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(disk_, DiskWindow::Make(space_, name_));
  log_.Info("the IDs of ", name_, " are past dedup.max_memory, and move to ", disk_->path());
  return absl::OkStatus();
}

Window Scope::TakeWindow() {
  Window full = std::exchange(window_, {});
  window_.ExpireThrough(full.expired_through_ms());
  share_.Resize(0);
  return full;
}

absl::Status Scope::Spill() {
  RETURN_IF_ERROR(MakeDisk());
  return disk_->Spill(TakeWindow(), inventory_.Pack());
}

absl::Status Scope::Recall(absl::Span<Fingerprint> ids) {
  const absl::Status status = disk_->Recall(ids, window_);
  return status.ok() ? status : OnDiskFailure(status);
}

absl::Status Scope::OnDiskFailure(const absl::Status& cause) {
  if (absl::IsDataLoss(cause)) {
    StartOver();
    return Unavailable(kRebuilding, cause.message());
  }
  // What was spilled before is still good.
  Clear();
  has_looked_on_disk_ = false;
  return NeedsOperator(
      "the remembered IDs need more than dedup.max_memory, and the disk fails: ", cause.message(),
      "; forgetting some would let duplicates through, so mend that, choose another "
      "dedup.dir, or raise dedup.max_memory");
}

absl::Status Scope::AddLoaded(const Chunk& chunk) {
  ASSIGN_OR_RETURN(const std::vector<Delivery> deliveries, Unpack(chunk));
  if (Stash* stashed = stash()) {
    const auto committed_s = static_cast<uint32_t>(CeilToSecond(chunk.ref.committed_ms) / 1000);
    for (const Delivery& delivery : deliveries)
      stashed->Add({delivery.time_ms, committed_s, delivery.fingerprint});
  } else {
    window_.Add(deliveries, chunk.ref.committed_ms);
  }
  inventory_.AddLoaded(chunk.ref, deliveries);
  const absl::Status status = MakeRoomInLoad();
  return status.ok() ? status : OnDiskFailure(status);
}

absl::Status Scope::MakeRoomInLoad() {
  share_.Resize(stash() != nullptr ? stash()->memory_bytes() : window_.bytes());
  if (!share_.must_spill()) return absl::OkStatus();
  if (stash() == nullptr) {
    RETURN_IF_ERROR(MakeDisk());
    RETURN_IF_ERROR(disk_->BeginStash());
    RETURN_IF_ERROR(TakeWindow().ForEachInOrder([&](const Window::Entry& entry) {
      stash()->Add(entry);
      return stash()->memory_bytes() < space_.max_memory() / 8 ? absl::OkStatus()
                                                               : stash()->Flush();
    }));
  }
  share_.Resize(0);
  // A part of it must fit in memory. With so many IDs, that takes a tenth of dedup.max_memory.
  if (stash()->size() < space_.max_memory()) return stash()->Flush();
  return disk_->StoreStash(window_.expired_through_ms(), inventory_.Pack());
}

absl::StatusOr<bool> Scope::FinishLoad() {
  if (disk_ == nullptr) return true;
  absl::StatusOr<bool> is_idle = disk_->AwaitStash();
  if (is_idle.value_or(false) && stash() != nullptr) {
    share_.Resize(0);
    const absl::Status started = disk_->StoreStash(window_.expired_through_ms(), inventory_.Pack());
    is_idle = started.ok() ? disk_->AwaitStash() : started;
  }
  if (!is_idle.ok()) return OnDiskFailure(is_idle.status());
  return is_idle;
}

void Scope::Add(const ChunkRef& chunk, absl::Span<const Delivery> deliveries) {
  CHECK(!window_.HasExpired(chunk.committed_ms));
  window_.Add(deliveries, chunk.committed_ms);
  inventory_.Add(chunk, deliveries);
}

void Scope::AddCommitted(const Chunk& chunk) {
  const std::vector<Delivery> deliveries = Unpack(chunk).value();
  Add(chunk.ref, deliveries);
  if (deliveries.size() >= kSmallChunk) return;

  std::deque<SmallChunks>& runs = small_chunks_[chunk.ref.partition];
  if (runs.empty() || IsFull(runs.back(), chunk.ref.committed_ms))
    runs.push_back({.first_ms = chunk.ref.committed_ms});
  runs.back().chunks.push_back(chunk.ref);
  runs.back().deliveries.append_range(deliveries);
}

// A merged chunk lives as long as its newest part, so it may not span much of the TTL.
bool Scope::IsFull(const SmallChunks& small_chunks, int64_t now_ms) const {
  return small_chunks.deliveries.size() >= kSmallChunk ||
         absl::Milliseconds(now_ms - small_chunks.first_ms) > ttl_ / 8;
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
  caught_up_ms_ = std::max(caught_up_ms_, absl::ToUnixMillis(goal_->at - ttl_));
  window_.ExpireThrough(caught_up_ms_);
  goal_.reset();
}

bool Scope::Tidy(LedgerUpdate& update, absl::FunctionRef<ChunkId()> new_id) {
  const auto has_room = [&] { return update.dropped_chunks.size() < kMostToDrop; };
  // Its first chunk is about to go.
  for (auto& [partition, runs] : small_chunks_)
    std::erase_if(runs, [&](const SmallChunks& run) { return window_.HasExpired(run.first_ms); });
  // A second's chunks go together, or other workers could not tell that from a loss.
  for (int64_t through_ms = 0; const std::optional<ChunkRef> oldest = inventory_.oldest();) {
    if (!window_.HasExpired(oldest->committed_ms)) break;
    if (!has_room() && oldest->committed_ms > through_ms) break;
    through_ms = CeilToSecond(oldest->committed_ms);
    inventory_.Remove(*oldest);
    update.dropped_chunks.push_back(*oldest);
  }

  for (auto& [partition, runs] : small_chunks_) {
    for (; has_room() && runs.size() > 1; runs.pop_front()) {
      if (runs.front().chunks.size() > 1) Merge(runs.front(), new_id(), update);
    }
    if (has_room() && !runs.empty() && runs.back().chunks.size() >= kFewestToMerge)
      Merge(runs.back(), new_id(), update);
  }
  return Sweep() || !has_room();
}

void Scope::Merge(SmallChunks& small_chunks, ChunkId id, LedgerUpdate& update) {
  ChunkRef merged = std::ranges::max(small_chunks.chunks, {}, &ChunkRef::committed_ms);
  merged.id = id;
  update.dropped_chunks.append_range(small_chunks.chunks);
  update.new_chunks.push_back({merged, Pack(small_chunks.deliveries)});
  small_chunks.chunks = {merged};
}

}  // namespace oncesink
