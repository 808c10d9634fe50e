#include "connector/task/lane_buffers.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"

namespace oncesink {

void LaneBuffers::Buffer::Add(const Skip& skip) {
  std::erase_if(skips, [&](const Skip& older) { return older.slot == skip.slot; });
  skips.push_back(skip);
}

void LaneBuffers::Buffer::Clear() {
  arena.Clear();
  arrivals.clear();
  skips.clear();
  released = 0;
  peeks = 0;
}

void LaneBuffers::Clear() {
  filling_.Clear();
  sealed_.Clear();
  is_filling_taken_ = false;
}

absl::Duration LaneBuffers::TimeUntilFilled(absl::Duration now) const {
  if (is_full()) return absl::ZeroDuration();
  return std::max(filling_.first_at + limits_.linger - now, absl::ZeroDuration());
}

std::optional<absl::Time> LaneBuffers::oldest_timestamp() const {
  for (const Buffer* buffer : {&sealed_, &filling_}) {
    if (buffer->released == buffer->arrivals.size()) continue;
    const int64_t timestamp_ms = buffer->arrivals[buffer->released].record.timestamp_ms;
    if (timestamp_ms > 0) return absl::FromUnixMillis(timestamp_ms);
  }
  return std::nullopt;
}

// Partitions arrive in any order. Each one's own order is kept, whatever its timestamps say.
void LaneBuffers::MergeByTime() {
  if (!compacts_) return;
  std::vector<Arrival>& arrivals = filling_.arrivals;
  absl::flat_hash_map<uint32_t, int64_t> latest_by_slot;
  std::vector<int64_t> times;
  times.reserve(arrivals.size());
  for (const Arrival& arrival : arrivals) {
    const int64_t own = arrival.record.timestamp_ms;
    int64_t& latest = latest_by_slot.try_emplace(arrival.slot, own).first->second;
    latest = std::max(latest, own);
    times.push_back(latest);
  }
  std::ranges::stable_sort(std::views::zip(times, arrivals), {},
                           [](const auto& pair) { return std::get<0>(pair); });
}

Pending LaneBuffers::Slice(Buffer& buffer, size_t first, size_t max_records) {
  ++buffer.peeks;
  const absl::Span<const Arrival> rest = absl::MakeConstSpan(buffer.arrivals).subspan(first);
  if (rest.size() > max_records) return {rest.first(max_records), {}, buffer.first_at};
  return {rest, buffer.skips, buffer.first_at};
}

Pending LaneBuffers::Peek(size_t max_records) {
  if (sealed_.empty()) {
    MergeByTime();
    std::swap(sealed_, filling_);
  }
  return Slice(sealed_, sealed_.released, max_records);
}

Pending LaneBuffers::PeekAfter(size_t count, size_t max_records) {
  if (HasSealedAfter(count)) return Slice(sealed_, sealed_.released + count, max_records);
  MergeByTime();
  is_filling_taken_ = true;
  return Slice(filling_, 0, max_records);
}

void LaneBuffers::Release(size_t count, bool whole) {
  sealed_.released += count;
  if (!whole || sealed_.released < sealed_.arrivals.size()) return;
  sealed_.Clear();
  if (std::exchange(is_filling_taken_, false)) std::swap(sealed_, filling_);
}

}  // namespace oncesink
