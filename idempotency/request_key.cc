#include "idempotency/request_key.h"

#include "absl/strings/escaping.h"
#include "base/bytes.h"
#include "base/hash.h"

namespace oncesink {

RequestKey::Builder::Builder(std::string_view ledger_name, const Position& position) {
  canonical_.reserve(ledger_name.size() + position.partition.topic.size() + 64);
  AppendSized(ledger_name, canonical_);
  AppendSized(position.partition.topic, canonical_);
  AppendSized(position.topic_id, canonical_);
  AppendVarint(position.partition.index, canonical_);
  AppendVarint(position.generation, canonical_);
}

void RequestKey::Builder::Add(Offset offset, uint32_t attempt) {
  AppendVarint(std::to_underlying(offset), canonical_);
  AppendVarint(attempt, canonical_);
}

RequestKey RequestKey::Builder::Finish() const {
  RequestKey key;
  key.bytes_ = StableHash(canonical_);
  key.bytes_[6] = static_cast<char>((key.bytes_[6] & 0x0F) | 0x40);
  key.bytes_[8] = static_cast<char>((key.bytes_[8] & 0x3F) | 0x80);
  return key;
}

std::string RequestKey::text() const {
  const std::string digits = absl::BytesToHexString({bytes_.data(), bytes_.size()});
  const std::string_view hex = digits;
  return absl::StrCat(hex.substr(0, 8), "-", hex.substr(8, 4), "-", hex.substr(12, 4), "-",
                      hex.substr(16, 4), "-", hex.substr(20));
}

uint64_t RequestKey::number() const {
  return LoadBigEndian<uint64_t>(bytes_.data()) ^ LoadBigEndian<uint64_t>(bytes_.data() + 8);
}

}  // namespace oncesink
