#include "dedup/inventory.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/bytes.h"

namespace oncesink {
namespace {

// A fingerprint is a hash already.
uint64_t HashOf(const Delivery& delivery) {
  return LoadBigEndian<uint64_t>(delivery.fingerprint.bytes.data()) *
         (static_cast<uint64_t>(delivery.time_ms) * 2 + 1);
}

uint64_t SumOf(absl::Span<const Delivery> deliveries) {
  return std::transform_reduce(deliveries.begin(), deliveries.end(), uint64_t{0}, std::plus(),
                               HashOf);
}

}  // namespace

void Inventory::Insert(const Key& key, Item item) {
  if (item.count > 0) small_by_first_[item.first] = key;
  chunks_[key] = std::move(item);
}

void Inventory::Remove(Key key) {
  const auto found = chunks_.find(key);
  if (found == chunks_.end()) return;
  const auto small = small_by_first_.find(found->second.first);
  if (small != small_by_first_.end() && small->second == key) small_by_first_.erase(small);
  chunks_.erase(found);
}

void Inventory::Add(const ChunkRef& chunk, absl::Span<const Delivery> deliveries) {
  Item item = {chunk.partition};
  if (!deliveries.empty() && deliveries.size() < kSmallChunk) {
    item.first = HashOf(deliveries.front());
    item.sum = SumOf(deliveries);
    item.count = static_cast<uint16_t>(deliveries.size());
  }
  Insert({chunk.committed_ms, chunk.id}, std::move(item));
}

void Inventory::AddLoaded(const ChunkRef& chunk, absl::Span<const Delivery> deliveries) {
  for (size_t i = 0; i < deliveries.size() && deliveries.size() < 2 * kSmallChunk; ++i) {
    const auto small = small_by_first_.find(HashOf(deliveries[i]));
    if (small == small_by_first_.end() || small->second.first > chunk.committed_ms) continue;
    Item& part = chunks_.at(small->second);
    part.is_merged |= SumOf(deliveries.subspan(i, part.count)) == part.sum;
  }
  Add(chunk, deliveries);
}

Inventory::Difference Inventory::Compare(absl::Span<const ChunkRef> stored) {
  for (auto& [key, item] : chunks_) ++item.misses;
  Difference difference;
  int64_t oldest_ms = std::numeric_limits<int64_t>::max();
  for (const ChunkRef& chunk : stored) {
    oldest_ms = std::min(oldest_ms, chunk.committed_ms);
    if (const auto held = chunks_.find({chunk.committed_ms, chunk.id}); held != chunks_.end()) {
      held->second.misses = 0;
      held->second.partition = chunk.partition;
    } else {
      difference.lacking.push_back(chunk);
    }
  }

  // Whatever took them away, expiring them takes no stored chunk along.
  while (!chunks_.empty() && CeilToSecond(chunks_.begin()->first.first) < oldest_ms) {
    difference.gone_through_ms = CeilToSecond(chunks_.begin()->first.first);
    Remove(chunks_.begin()->first);
  }
  return difference;
}

int Inventory::Settle() {
  int most = 0;
  std::vector<Key> merged;
  for (const auto& [key, item] : chunks_) {
    if (item.misses > 0 && item.is_merged) {
      merged.push_back(key);
    } else {
      most = std::max<int>(most, item.misses);
    }
  }
  for (const Key& key : merged) Remove(key);
  return most;
}

std::optional<ChunkRef> Inventory::oldest() const {
  if (chunks_.empty()) return std::nullopt;
  const auto& [key, item] = *chunks_.begin();
  return ChunkRef{key.second, item.partition, key.first};
}

std::string Inventory::Pack() const {
  std::string packed;
  for (const auto& [key, item] : chunks_) {
    AppendSignedVarint(key.first, packed);
    AppendSignedVarint(std::to_underlying(key.second), packed);
    for (const uint64_t number : {item.first, item.sum, uint64_t{item.count}})
      AppendVarint(number, packed);
    AppendVarint(item.is_merged ? 1 : 0, packed);
  }
  return packed;
}

std::optional<Inventory> Inventory::Unpack(std::string_view packed) {
  Inventory inventory;
  ByteReader reader(packed);
  while (reader.has_more()) {
    const Key key{reader.SignedVarint(), ChunkId{reader.SignedVarint()}};
    inventory.Insert(key, {.first = reader.Varint(),
                           .sum = reader.Varint(),
                           .count = static_cast<uint16_t>(reader.Varint()),
                           .is_merged = reader.Varint() != 0});
  }
  return reader.ok() ? std::optional(std::move(inventory)) : std::nullopt;
}

}  // namespace oncesink
