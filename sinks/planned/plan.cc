#include "sinks/planned/plan.h"

#include <algorithm>

#include "base/bytes.h"

namespace oncesink::planned {
namespace {

constexpr int kMarkBits = 3;

std::optional<Verdict> VerdictOf(Mark mark) {
  switch (mark) {
    case Mark::kOpen:
      return std::nullopt;
    case Mark::kPlanned:
    case Mark::kDelivered:
      return Verdict::kWrite;
    case Mark::kRejected:
      return Verdict::kRejected;
    case Mark::kFiltered:
      return Verdict::kFiltered;
    case Mark::kReplaced:
      return Verdict::kReplaced;
    case Mark::kDuplicate:
      return Verdict::kDuplicate;
  }
  std::unreachable();
}

}  // namespace

std::string PackPlan(absl::Span<const PlanEntry> entries) {
  std::string packed;
  if (entries.empty()) return packed;
  AppendVarint(std::to_underlying(After(entries.back().offset)), packed);
  Offset last_offset{};
  uint32_t last_turn = 0;
  for (const PlanEntry& entry : entries) {
    AppendVarint(Distance(Before(std::exchange(last_offset, entry.offset)), Before(entry.offset)),
                 packed);
    AppendVarint(entry.turn - std::exchange(last_turn, entry.turn), packed);
    AppendSignedVarint(entry.leader_epoch, packed);
    AppendVarint(uint64_t{entry.attempt} << kMarkBits | std::to_underlying(entry.mark), packed);
    if (entry.mark == Mark::kPlanned) {
      AppendVarint(Distance(Before(entry.first), Before(entry.offset)), packed);
      AppendBigEndian(entry.digest, packed);
    }
    if (entry.mark == Mark::kRejected) AppendSized(entry.reason, packed);
  }
  return packed;
}

absl::StatusOr<std::vector<PlanEntry>> UnpackPlan(const Position& position) {
  std::vector<PlanEntry> entries;
  ByteReader reader(position.plan);
  bool ok = true;
  const uint64_t end = reader.has_more() ? reader.Varint() : 0;
  uint64_t offset = 0;
  uint32_t turn = 0;
  while (reader.has_more()) {
    const uint64_t step = reader.Varint();
    ok &= step < end - offset;
    offset += step;
    turn += static_cast<uint32_t>(reader.Varint());
    const auto leader_epoch = static_cast<int32_t>(reader.SignedVarint());
    const uint64_t state = reader.Varint();
    PlanEntry entry = {Offset{static_cast<int64_t>(offset)}, turn,
                       static_cast<Mark>(state % (1 << kMarkBits)),
                       static_cast<uint32_t>(state >> kMarkBits)};
    entry.leader_epoch = leader_epoch;
    ok &= entry.mark <= Mark::kDuplicate;
    if (entry.mark == Mark::kPlanned) {
      const uint64_t back = reader.Varint();
      ok &= back <= offset;
      entry.first = Offset{static_cast<int64_t>(offset - back)};
      const std::string_view digest = reader.Take(sizeof entry.digest);
      if (reader.ok()) entry.digest = LoadBigEndian<uint32_t>(digest.data());
    }
    if (entry.mark == Mark::kRejected) entry.reason = reader.Sized();
    if (Before(entry.offset) >= position.next) entries.push_back(std::move(entry));
  }
  ok &= position.plan.empty() || (end == offset + 1 && std::in_range<int64_t>(end));
  if (ok && reader.ok()) return entries;
  return NeedsOperator("the ledger's plan for ", position.partition,
                       " is damaged; restore it, or give it up with: oncesink ledger replan FILE");
}

absl::Status StartOverIf(Position& position, absl::FunctionRef<bool(const PlanEntry&)> chosen) {
  ASSIGN_OR_RETURN(std::vector<PlanEntry> entries, UnpackPlan(position));
  for (PlanEntry& entry : entries) {
    if (entry.mark == Mark::kPlanned && chosen(entry)) entry.StartOver();
  }
  position.plan = PackPlan(entries);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<UnfinishedRecord>> ListPlanned(const Position& position) {
  ASSIGN_OR_RETURN(std::vector<PlanEntry> entries, UnpackPlan(position));
  std::vector<UnfinishedRecord> records;
  records.reserve(entries.size());
  for (PlanEntry& entry : entries) {
    records.push_back({entry.offset, entry.leader_epoch, entry.turn, VerdictOf(entry.mark),
                       std::move(entry.reason)});
  }
  return records;
}

}  // namespace oncesink::planned
