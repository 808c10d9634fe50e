#include "idempotency/ledger/keyed_ledger.h"

#include <set>

#include "absl/strings/numbers.h"

namespace oncesink {
namespace {

constexpr std::string_view kFormat = "format";
constexpr std::string_view kState = "state/";
constexpr std::string_view kChunks = "chunks/";
// The chunks' keys again with no values, so that listing them reads no IDs.
constexpr std::string_view kChunkIds = "chunk-ids/";
constexpr std::string_view kLetters = "letters/";

// No key has a byte as high.
constexpr std::string_view kPastAll = "\x7f";
// The visitor of a page may be slow, and must not hold a transaction open.
constexpr size_t kLetterBytesPerPage = 8 << 20;
constexpr size_t kLettersPerPage = 1000;

}  // namespace

std::string_view KeyedLedger::BulkKindOf(std::string_view key) const {
  if (!key.starts_with(root_)) return "";
  for (const std::string_view table : {kChunks, kLetters}) {
    if (key.substr(root_.size()).starts_with(table)) return table.substr(0, table.size() - 1);
  }
  return "";
}

absl::Status KeyedLedger::ScanTable(std::string_view table, std::string_view first,
                                    KeyedStore::Visitor visit) {
  return store_.Scan(Key(table, first), Key(table, kPastAll),
                     [&](std::string_view key, std::string_view value) {
                       return visit(key.substr(root_.size() + table.size()), value);
                     });
}

absl::StatusOr<std::optional<std::string>> KeyedLedger::Get(const std::string& key) {
  std::optional<std::string> found;
  // A space is the lowest byte of any key.
  RETURN_IF_ERROR(store_.Scan(key, key + " ", [&](std::string_view, std::string_view value) {
    found = value;
    return false;
  }));
  return found;
}

absl::Status KeyedLedger::Clear(std::string_view table) {
  constexpr size_t kKeysPerPage = 10'000;
  while (true) {
    std::vector<std::string> keys;
    RETURN_IF_ERROR(store_.ScanKeys(Key(table, ""), Key(table, kPastAll),
                                    [&](std::string_view key, std::string_view) {
                                      keys.emplace_back(key);
                                      return keys.size() < kKeysPerPage;
                                    }));
    for (const std::string& key : keys) RETURN_IF_ERROR(store_.Erase(key));
    if (keys.size() < kKeysPerPage) return absl::OkStatus();
  }
}

absl::Status KeyedLedger::Put(const ledger_rows::Row& row) {
  return store_.Put(Key(kState, row.key), row.value);
}

absl::StatusOr<std::optional<LedgerState>> KeyedLedger::ReadRows() {
  ASSIGN_OR_RETURN(const std::optional<std::string> written, Get(Key(kFormat, "")));
  if (!written) return std::nullopt;
  int64_t format = 0;
  if (!absl::SimpleAtoi(*written, &format))
    return NeedsOperator("the row ", Key(kFormat, ""), " is damaged");
  RETURN_IF_ERROR(CheckFormat(format));
  ledger_rows::State state;
  RETURN_IF_ERROR(ScanTable(
      kState, "", [&](std::string_view key, std::string_view value) -> absl::StatusOr<bool> {
        RETURN_IF_ERROR(state.Apply(key, value));
        return true;
      }));
  return state.Ledger();
}

absl::StatusOr<std::optional<LedgerState>> KeyedLedger::Read() {
  absl::StatusOr<std::optional<LedgerState>> state;
  RETURN_IF_ERROR(store_.Transact(/*writes=*/false, [&] { return (state = ReadRows()).status(); }));
  return state;
}

absl::StatusOr<std::vector<ChunkRef>> KeyedLedger::ListChunks(
    absl::Span<const Partition> partitions) {
  const std::set<Partition> wanted(partitions.begin(), partitions.end());
  std::vector<ChunkRef> chunks;
  const auto keep = [&](std::string_view key, std::string_view) -> absl::StatusOr<bool> {
    ASSIGN_OR_RETURN(ChunkRef chunk, ledger_rows::ParseChunkKey(key));
    if (wanted.contains(chunk.partition)) chunks.push_back(std::move(chunk));
    return true;
  };
  RETURN_IF_ERROR(
      store_.Transact(/*writes=*/false, [&] { return ScanTable(kChunkIds, "", keep); }));
  return chunks;
}

absl::StatusOr<std::vector<Chunk>> KeyedLedger::LoadChunks(absl::Span<const ChunkRef> chunks) {
  std::vector<Chunk> loaded;
  RETURN_IF_ERROR(store_.Transact(/*writes=*/false, [&] -> absl::Status {
    for (const ChunkRef& chunk : chunks) {
      ASSIGN_OR_RETURN(std::optional<std::string> packed,
                       Get(Key(kChunks, ledger_rows::ChunkKey(chunk))));
      if (packed) loaded.push_back({chunk, *std::move(packed)});
    }
    return absl::OkStatus();
  }));
  return loaded;
}

absl::Status KeyedLedger::ScanDeadLetters(const LetterRef& first, LetterVisitor visit) {
  RETURN_IF_ERROR(Read().status());
  // The visitor may want only the first, and each may cost the store a request.
  size_t most = 1;
  for (std::optional<std::string> from = SortKey(first); from;
       most = std::min(4 * most, kLettersPerPage)) {
    std::vector<DeadLetter> page;
    size_t bytes = 0;
    const std::string start = *std::exchange(from, std::nullopt);
    const auto keep = [&](std::string_view key, std::string_view packed) -> absl::StatusOr<bool> {
      if (page.size() == most || bytes >= kLetterBytesPerPage) from = key;
      if (from) return false;
      bytes += packed.size();
      ASSIGN_OR_RETURN(page.emplace_back(), UnpackLetter(packed));
      return true;
    };
    RETURN_IF_ERROR(
        store_.Transact(/*writes=*/false, [&] { return ScanTable(kLetters, start, keep); }));
    for (const DeadLetter& letter : page) {
      ASSIGN_OR_RETURN(const bool goes_on, visit(letter));
      if (!goes_on) return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Lease> KeyedLedger::Claim(const ClaimRequest& request) {
  Lease lease = {request.token};
  RETURN_IF_ERROR(store_.Transact(/*writes=*/true, [&] -> absl::Status {
    ASSIGN_OR_RETURN(std::optional<LedgerState> state, ReadRows());
    RETURN_IF_ERROR(CheckClaim(state, request));
    // Every claim writes this, so that any two conflict in a store that looks for conflicts.
    RETURN_IF_ERROR(store_.Put(Key(kFormat, ""), absl::StrCat(kLedgerFormat)));
    if (!state || request.forget_ids) {
      RETURN_IF_ERROR(Put(ledger_rows::Start("", request.recipe, {})));
      RETURN_IF_ERROR(Clear(kChunks));
      RETURN_IF_ERROR(Clear(kChunkIds));
    }
    if (!state) {
      for (const Position& start : *request.first_start)
        RETURN_IF_ERROR(Put(ledger_rows::PositionOf({start})));
      ASSIGN_OR_RETURN(state, ReadRows());
    }
    if (!state) return NeedsOperator("the sink's Scan does not find what its Put has just stored");
    for (const Position& wanted : request.partitions) {
      const Ownership* stored = state->Find(wanted.partition);
      lease.positions.push_back(stored != nullptr ? stored->position : wanted);
      RETURN_IF_ERROR(
          Put(ledger_rows::PositionOf({lease.positions.back(), request.owner, request.token})));
    }
    return absl::OkStatus();
  }));
  return lease;
}

absl::StatusOr<Ownership> KeyedLedger::Held(const Lease& lease, const Partition& partition) {
  const std::string key = Key(kState, ledger_rows::PositionKey(partition));
  ASSIGN_OR_RETURN(const std::optional<std::string> packed, Get(key));
  if (!packed) return Fenced("the ledger has lost ", partition);
  ASSIGN_OR_RETURN(Ownership stored, ledger_rows::ParsePosition(key, *packed));
  if (stored.token != lease.token) return Fenced(partition, " now belongs to ", stored.owner);
  return stored;
}

absl::Status KeyedLedger::CheckFence(const Lease& lease, absl::Span<const Position> from) {
  for (const Position& position : from) {
    ASSIGN_OR_RETURN(const Ownership stored, Held(lease, position.partition));
    if (stored.position.next != position.next)
      return Fenced("the ledger has another position for ", position.partition);
  }
  return absl::OkStatus();
}

absl::Status KeyedLedger::Store(const Lease& lease, const LedgerUpdate& update) {
  for (const LedgerUpdate::Move& move : update.moves) {
    ASSIGN_OR_RETURN(const Ownership stored, Held(lease, move.to.partition));
    RETURN_IF_ERROR(Put(ledger_rows::PositionOf({move.to, stored.owner, stored.token})));
  }
  for (const ChunkRef& chunk : update.dropped_chunks) {
    for (const std::string_view table : {kChunks, kChunkIds})
      RETURN_IF_ERROR(store_.Erase(Key(table, ledger_rows::ChunkKey(chunk))));
  }
  for (const Chunk& chunk : update.new_chunks) {
    RETURN_IF_ERROR(store_.Put(Key(kChunks, ledger_rows::ChunkKey(chunk.ref)), chunk.packed));
    RETURN_IF_ERROR(store_.Put(Key(kChunkIds, ledger_rows::ChunkKey(chunk.ref)), ""));
  }
  for (const DeadLetter& letter : update.letters)
    RETURN_IF_ERROR(store_.Put(Key(kLetters, SortKey(letter.ref())), PackLetter(letter)));
  for (const LetterRef& letter : update.dropped_letters)
    RETURN_IF_ERROR(store_.Erase(Key(kLetters, SortKey(letter))));
  return absl::OkStatus();
}

absl::Status KeyedLedger::Write(const Lease& lease, const LedgerUpdate& update) {
  return store_.Transact(/*writes=*/true, [&] -> absl::Status {
    RETURN_IF_ERROR(CheckFence(lease, update.StartingPositions()));
    return Store(lease, update);
  });
}

absl::Status KeyedLedger::Delete() {
  return store_.Transact(/*writes=*/true, [this] { return Clear(""); });
}

}  // namespace oncesink
