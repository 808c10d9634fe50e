#include "idempotency/ledger/ledger.h"

#include <algorithm>

namespace oncesink {

const Ownership* LedgerState::Find(const Partition& partition) const {
  const auto found = std::ranges::lower_bound(
      partitions, partition, {},
      [](const Ownership& entry) -> const Partition& { return entry.position.partition; });
  return found != partitions.end() && found->position.partition == partition ? &*found : nullptr;
}

const Position* Lease::Find(const Partition& partition) const {
  const auto found = std::ranges::lower_bound(positions, partition, {}, &Position::partition);
  return found != positions.end() && found->partition == partition ? &*found : nullptr;
}

std::vector<Position> LedgerUpdate::StartingPositions() const {
  std::vector<Position> from;
  from.reserve(moves.size());
  for (const Move& move : moves)
    from.push_back({.partition = move.to.partition, .next = move.from});
  return from;
}

absl::StatusOr<int64_t> LedgerView::CountDeadLetters() {
  int64_t count = 0;
  RETURN_IF_ERROR(ForEachDeadLetter([&](const DeadLetter& /*letter*/) {
    ++count;
    return absl::OkStatus();
  }));
  return count;
}

absl::Status LedgerView::CheckOwner(const Lease& lease) {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, Read());
  for (const Position& position : lease.positions) {
    const Ownership* stored = state ? state->Find(position.partition) : nullptr;
    if (stored == nullptr || stored->token != lease.token)
      return Fenced("the ledger has another owner for ", position.partition);
  }
  return absl::OkStatus();
}

absl::Status LedgerView::UnlessReplaced(const Lease& lease, absl::Status status) {
  if (OutcomeOf(status) != Outcome::kNeedsOperator) return status;
  absl::Status owner = CheckOwner(lease);
  // After an outage, the next claim tells, and a true cause shows again.
  return owner.ok() || OutcomeOf(owner) == Outcome::kNeedsOperator ? status : owner;
}

absl::Status LedgerView::ForEachChunk(
    absl::Span<const Partition> partitions,
    absl::FunctionRef<absl::Status(const ChunkRef&, std::vector<Delivery>)> visit) {
  constexpr size_t kChunksPerLoad = 64;
  ASSIGN_OR_RETURN(const std::vector<ChunkRef> stored, ListChunks(partitions));
  for (size_t first = 0; first < stored.size(); first += kChunksPerLoad) {
    ASSIGN_OR_RETURN(const std::vector<Chunk> chunks,
                     LoadChunks(absl::MakeConstSpan(stored).subspan(first, kChunksPerLoad)));
    for (const Chunk& chunk : chunks) {
      ASSIGN_OR_RETURN(std::vector<Delivery> deliveries, Unpack(chunk));
      RETURN_IF_ERROR(visit(chunk.ref, std::move(deliveries)));
    }
  }
  return absl::OkStatus();
}

absl::Status LedgerView::ForEachDeadLetter(
    absl::FunctionRef<absl::Status(const DeadLetter&)> visit) {
  return ScanDeadLetters({}, [&](const DeadLetter& letter) -> absl::StatusOr<bool> {
    RETURN_IF_ERROR(visit(letter));
    return true;
  });
}

absl::Status Ledger::Verify(const Lease& lease) {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, Read());
  for (const Position& position : lease.positions) {
    const Ownership* stored = state ? state->Find(position.partition) : nullptr;
    if (stored == nullptr || stored->token != lease.token || stored->position.next != position.next)
      return Fenced("the ledger has another owner or position for ", position.partition);
  }
  return absl::OkStatus();
}

absl::Status CheckFormat(int64_t stored) {
  if (stored <= kLedgerFormat) return absl::OkStatus();
  return NeedsOperator("the ledger has format ", stored, ", and this oncesink knows formats up to ",
                       kLedgerFormat, "; upgrade it");
}

absl::Status CheckRecipe(const IdRecipe& stored, const IdRecipe& configured) {
  if (stored == configured) return absl::OkStatus();
  const std::string change =
      stored.scope == configured.scope
          ? "dedup.id is not the one that the ledger's IDs were made with, or "
            "format.json_fields has changed what it picks"
          : absl::StrCat("dedup.scope is ", configured.scope, " here and ", stored.scope,
                         " in the ledger");
  return NeedsOperator(
      change,
      "; change it back, or give up the remembered IDs with: oncesink ledger forget-ids FILE");
}

absl::Status CheckClaim(const std::optional<LedgerState>& state, const ClaimRequest& request) {
  if (!state) {
    return request.first_start ? absl::OkStatus()
                               : Unavailable("the ledger vanished during the claim");
  }
  if (!request.forget_ids) RETURN_IF_ERROR(CheckRecipe(state->recipe, request.recipe));
  if (!request.only_if_owner) return absl::OkStatus();
  for (const Position& wanted : request.partitions) {
    const Ownership* stored = state->Find(wanted.partition);
    if (stored != nullptr && !stored->owner.empty() && stored->owner != request.owner) {
      return Fenced(wanted.partition, " now belongs to ", stored->owner);
    }
  }
  return absl::OkStatus();
}

}  // namespace oncesink
