#include "dedup/window.h"

#include <algorithm>

namespace oncesink {
namespace {

constexpr size_t kSlotsPerSweep = 1 << 18;
constexpr size_t kPrefetchDistance = 8;

uint32_t Seconds(int64_t time_ms) {
  return static_cast<uint32_t>(
      std::clamp<int64_t>(time_ms / 1000, 0, std::numeric_limits<uint32_t>::max()));
}

}  // namespace

std::optional<int64_t> Window::DeliveredAt(const Fingerprint& fingerprint) const {
  const Entries& entries = ShardOf(fingerprint).entries;
  const auto found = entries.find(fingerprint);
  if (found == entries.end() || found->second.committed_s <= expired_through_s_)
    return std::nullopt;
  return int64_t{found->second.time_ms};
}

void Window::Add(absl::Span<const Delivery> deliveries, int64_t committed_ms) {
  if (HasExpired(committed_ms)) return;
  const uint32_t committed_s = Seconds(committed_ms + 999);
  for (size_t i = 0; i < deliveries.size(); ++i) {
    if (i + kPrefetchDistance < deliveries.size())
      Prefetch(deliveries[i + kPrefetchDistance].fingerprint);
    Shard& shard = shards_[ShardIndex(deliveries[i].fingerprint)];
    // A table that is about to grow may only be full of expired entries.
    if (HasExpiredEntries(shard) && shard.entries.size() + 1 >= shard.entries.capacity() / 8 * 7)
      Sweep(shard);

    slots_ -= shard.entries.capacity();
    Entry& entry = shard.entries[deliveries[i].fingerprint];
    slots_ += shard.entries.capacity();
    size_ += entry.committed_s == 0 ? 1 : 0;
    // Chunks load in any order, so of two live deliveries the later time and the later commit
    // count.
    const bool live = entry.committed_s > expired_through_s_;
    if (!live || deliveries[i].time_ms > entry.time_ms) entry.time_ms = deliveries[i].time_ms;
    if (committed_s > entry.committed_s) entry.committed_s = committed_s;
    shard.oldest_s = std::min(shard.oldest_s, committed_s);
  }
}

void Window::ExpireThrough(int64_t time_ms) {
  expired_through_s_ = std::max(expired_through_s_, Seconds(time_ms));
}

bool Window::Sweep() {
  size_t swept = 0;
  for (size_t visited = 0; visited < shards_.size(); ++visited, ++next_to_sweep_) {
    Shard& shard = shards_[next_to_sweep_];
    if (!HasExpiredEntries(shard)) continue;
    if (swept >= kSlotsPerSweep) return true;
    swept += shard.entries.capacity();
    Sweep(shard);
  }
  return false;
}

void Window::Sweep(Shard& shard) {
  slots_ -= shard.entries.capacity();
  shard.oldest_s = std::numeric_limits<uint32_t>::max();
  size_ -= absl::erase_if(shard.entries, [&](const Entries::value_type& slot) {
    const uint32_t committed_s = slot.second.committed_s;
    if (committed_s <= expired_through_s_) return true;
    shard.oldest_s = std::min(shard.oldest_s, committed_s);
    return false;
  });
  if (shard.entries.size() <= shard.entries.capacity() / 4) shard.entries.rehash(0);
  slots_ += shard.entries.capacity();
}

}  // namespace oncesink
