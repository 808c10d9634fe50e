#include "dedup/window.h"

#include <algorithm>
#include <cmath>

namespace oncesink {
namespace {

static_assert(sizeof(Window::Entry) == 24);

// How full a shard is. Each grows by a factor of its own, so that all are never at their emptiest.
constexpr double kLoadBeforeGrowth = 0.8;
constexpr double kLoadAfterSweep = 0.7;
double LoadAfterGrowth(uint8_t shard) { return 0.56 + 0.08 * shard / 255; }

constexpr size_t kSlotsPerSweep = 1 << 18;
constexpr size_t kSampledSlots = 256;
constexpr size_t kEntriesPerExpired = 16;
constexpr size_t kPrefetchDistance = 12;

uint32_t Seconds(int64_t time_ms) {
  return static_cast<uint32_t>(
      std::clamp<int64_t>(time_ms / 1000, 0, std::numeric_limits<uint32_t>::max()));
}

}  // namespace

size_t Window::Shard::SlotFor(const Fingerprint& fingerprint) const {
  size_t at = Home(fingerprint);
  while (slots[at].committed_s != 0 && slots[at].fingerprint != fingerprint) {
    if (++at == slots.size()) at = 0;
  }
  return at;
}

const Window::Entry* Window::Find(const Fingerprint& fingerprint) const {
  const Shard& shard = shards_[ShardIndex(fingerprint)];
  if (shard.slots.empty()) return nullptr;
  const Entry& entry = shard.slots[shard.SlotFor(fingerprint)];
  return IsLive(entry) ? &entry : nullptr;
}

std::optional<int64_t> Window::DeliveredAt(const Fingerprint& fingerprint) const {
  const Entry* entry = Find(fingerprint);
  return entry != nullptr ? std::optional(entry->time_ms) : std::nullopt;
}

void Window::Add(absl::Span<const Delivery> deliveries, int64_t committed_ms) {
  const uint32_t committed_s = Seconds(committed_ms + 999);
  for (size_t i = 0; i < deliveries.size(); ++i) {
    if (i + kPrefetchDistance < deliveries.size())
      Prefetch(deliveries[i + kPrefetchDistance].fingerprint);
    Add({deliveries[i].time_ms, committed_s, deliveries[i].fingerprint});
  }
}

void Window::Add(const Entry& entry) {
  if (!IsLive(entry)) return;
  const uint8_t index = ShardIndex(entry.fingerprint);
  Shard& shard = shards_[index];
  if (shard.size + 1 > static_cast<double>(shard.slots.size()) * kLoadBeforeGrowth)
    Rebuild(shard, /*newcomers=*/1,
            IsWorthSweeping(shard) ? kLoadAfterSweep : LoadAfterGrowth(index));
  Entry& slot = shard.slots[shard.SlotFor(entry.fingerprint)];
  if (slot.committed_s == 0) {
    ++shard.size;
    ++size_;
  }
  // Chunks load in any order, so of two live deliveries the later time and the later commit count.
  slot = {IsLive(slot) ? std::max(slot.time_ms, entry.time_ms) : entry.time_ms,
          std::max(slot.committed_s, entry.committed_s), entry.fingerprint};
  shard.oldest_s = std::min(shard.oldest_s, slot.committed_s);
  newest_s_ = std::max(newest_s_, slot.committed_s);
}

void Window::ExpireThrough(int64_t time_ms) {
  expired_through_s_ = std::max(expired_through_s_, Seconds(time_ms));
}

bool Window::Sweep() {
  size_t swept = 0;
  for (size_t visited = 0; visited < shards_.size(); ++visited, ++next_to_sweep_) {
    Shard& shard = shards_[next_to_sweep_];
    if (!IsWorthSweeping(shard)) continue;
    if (swept >= kSlotsPerSweep) return true;
    swept += shard.slots.size();
    Rebuild(shard, /*newcomers=*/0, kLoadAfterSweep);
  }
  return false;
}

bool Window::IsWorthSweeping(const Shard& shard) const {
  if (shard.oldest_s > expired_through_s_) return false;
  size_t entries = 0;
  size_t expired = 0;
  for (const Entry& entry : absl::MakeConstSpan(shard.slots).subspan(0, kSampledSlots)) {
    if (entry.committed_s == 0) continue;
    ++entries;
    expired += IsLive(entry) ? 0 : 1;
  }
  return expired * kEntriesPerExpired >= entries;
}

void Window::Rebuild(Shard& shard, size_t newcomers, double load) {
  const Shard old = std::exchange(shard, {});
  const auto is_live = [this](const Entry& entry) { return IsLive(entry); };
  shard.size = old.oldest_s > expired_through_s_
                   ? old.size
                   : static_cast<uint32_t>(std::ranges::count_if(old.slots, is_live));
  shard.slots.resize(
      static_cast<size_t>(std::ceil(static_cast<double>(shard.size + newcomers) / load)));
  for (const Entry& entry : old.slots) {
    if (!IsLive(entry)) continue;
    shard.slots[shard.SlotFor(entry.fingerprint)] = entry;
    shard.oldest_s = std::min(shard.oldest_s, entry.committed_s);
  }
  size_ -= old.size - shard.size;
  slots_ = slots_ - old.slots.size() + shard.slots.size();
}

absl::Status Window::ForEachInOrder(absl::FunctionRef<absl::Status(const Entry&)> visit) const {
  std::vector<Entry> live;
  for (const Shard& shard : shards_) {
    live.clear();
    std::ranges::copy_if(shard.slots, std::back_inserter(live),
                         [this](const Entry& entry) { return IsLive(entry); });
    std::ranges::sort(live, {}, [](const Entry& entry) { return entry.fingerprint.rank(); });
    for (const Entry& entry : live) RETURN_IF_ERROR(visit(entry));
  }
  return absl::OkStatus();
}

}  // namespace oncesink
