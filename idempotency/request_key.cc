#include "idempotency/request_key.h"

#include "base/bytes.h"
#include "base/hash.h"
#include "base/text.h"

namespace oncesink {

RequestKey::Builder::Builder(std::string_view ledger_name, const Position& position) {
  canonical_.reserve(ledger_name.size() + position.partition.topic.size() + 64);
  AppendSized(ledger_name, canonical_);
  AppendSized(position.partition.topic, canonical_);
  AppendSized(position.topic_id, canonical_);
  AppendVarint(position.partition.index, canonical_);
  AppendVarint(position.generation, canonical_);
}

void RequestKey::Builder::Add(Offset offset, int32_t leader_epoch, uint32_t attempt) {
  AppendVarint(std::to_underlying(offset), canonical_);
  AppendSignedVarint(leader_epoch, canonical_);
  AppendVarint(attempt, canonical_);
}

RequestKey RequestKey::Builder::Finish() const {
  RequestKey key;
  key.bytes_ = StableHash(canonical_);
  key.bytes_[6] = static_cast<char>((key.bytes_[6] & 0x0F) | 0x40);
  key.bytes_[8] = static_cast<char>((key.bytes_[8] & 0x3F) | 0x80);
  return key;
}

std::string RequestKey::text() const { return UuidText({bytes_.data(), bytes_.size()}); }

uint64_t RequestKey::number() const {
  return LoadBigEndian<uint64_t>(bytes_.data()) ^ LoadBigEndian<uint64_t>(bytes_.data() + 8);
}

}  // namespace oncesink
