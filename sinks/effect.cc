#include "sinks/effect.h"

#include "base/hash.h"

namespace oncesink {
namespace {

enum EffectFlag : uint8_t { kHasKey = 1, kKeepsVersion = 2, kMayBeHeldBack = 4, kMayExpire = 8 };

}  // namespace

void Effect::Reset(Kind new_kind, uint32_t new_table) {
  kind = new_kind;
  table = new_table;
  key.reset();
  cells.clear();
  version.clear();
  keeps_version = may_be_held_back = may_expire = false;
  lifetime_ms = 0;
}

void Effect::Pack(std::string& out) const {
  out += static_cast<char>(kind);
  out += static_cast<char>((key ? kHasKey : 0) | (keeps_version ? kKeepsVersion : 0) |
                           (may_be_held_back ? kMayBeHeldBack : 0) | (may_expire ? kMayExpire : 0));
  AppendVarint(table, out);
  AppendVarint(lifetime_ms, out);
  if (key) out += key->view();
  AppendSized(version, out);
  AppendVarint(cells.size(), out);
  for (const Cell& cell : cells) {
    AppendVarint(cell.column, out);
    AppendBigEndian(cell.hash, out);
  }
}

void Effect::Unpack(ByteReader& in) {
  kind = static_cast<Kind>(in.Varint());
  const uint64_t flags = in.Varint();
  keeps_version = (flags & kKeepsVersion) != 0;
  may_be_held_back = (flags & kMayBeHeldBack) != 0;
  may_expire = (flags & kMayExpire) != 0;
  table = static_cast<uint32_t>(in.Varint());
  lifetime_ms = static_cast<int64_t>(in.Varint());
  key.reset();
  if ((flags & kHasKey) != 0) key = Fingerprint::From(in.Take(sizeof(Fingerprint)));
  version = in.Sized();
  cells.resize(in.Varint());
  for (Cell& cell : cells) {
    cell.column = in.Varint();
    cell.hash = LoadBigEndian<uint64_t>(in.Take(sizeof cell.hash).data());
  }
}

bool DeletedVersions::HoldBack(const Effect& effect) {
  // A stale write mostly comes soon after its delete.
  constexpr size_t kMostRemembered = 1'000'000;
  if (effect.version.empty() || !effect.key) return false;
  const auto known = versions_.find(*effect.key);
  if (known != versions_.end() && effect.version < known->second) return true;
  if (effect.kind != Effect::Kind::kDelete) return false;
  if (versions_.size() == kMostRemembered) versions_.clear();
  versions_[*effect.key] = effect.version;
  return false;
}

uint64_t CellHash(std::string_view bytes) {
  return LoadBigEndian<uint64_t>(StableHash(bytes).data()) | 1;
}

Fingerprint RowKey(std::string_view bytes) {
  return Fingerprint::From({StableHash(bytes).data(), sizeof(Fingerprint)});
}

// Negative numbers sort the other way round, and a last byte puts their prefixes behind them.
std::string VersionOfNumber(bool is_negative, int64_t magnitude, std::string_view digits) {
  if (digits.empty()) return "1";
  std::string rest;
  AppendBigEndian(static_cast<uint64_t>(magnitude) ^ (uint64_t{1} << 63), rest);
  rest += digits;
  if (!is_negative) return "2" + rest;
  for (char& byte : rest) byte = static_cast<char>(~byte);
  return "0" + rest + "\xFF\xFF";
}

}  // namespace oncesink
