#pragma once

#include <string>
#include <string_view>

#include "idempotency/ledger/ledger.h"
#include "idempotency/ledger/rows.h"

namespace oncesink {

// Keys and values in transactions, as sdk::Sink describes them.
class KeyedStore {
 public:
  using Visitor =
      absl::FunctionRef<absl::StatusOr<bool>(std::string_view key, std::string_view value)>;

  virtual ~KeyedStore() = default;

  // Commits if `work` succeeds, and else rolls back. A commit that fails is ReplyLost.
  virtual absl::Status Transact(bool writes, absl::FunctionRef<absl::Status()> work) = 0;
  virtual absl::Status Put(std::string_view key, std::string_view value) = 0;
  virtual absl::Status Erase(std::string_view key) = 0;
  virtual absl::Status Scan(std::string_view first, std::string_view end, Visitor visit) = 0;
  // Does the same, but may leave the values out.
  virtual absl::Status ScanKeys(std::string_view first, std::string_view end, Visitor visit) {
    return Scan(first, end, visit);
  }
};

// The ledger as rows of such a store: see docs/ledger.md.
class KeyedLedger final : public Ledger {
 public:
  KeyedLedger(KeyedStore& store, const LedgerConfig& config)
      : store_(store), root_(absl::StrCat(config.prefix, "/", config.name, "/")) {}

  absl::StatusOr<std::optional<LedgerState>> Read() override;
  absl::StatusOr<std::vector<ChunkRef>> ListChunks(absl::Span<const Partition> partitions) override;
  absl::StatusOr<std::vector<Chunk>> LoadChunks(absl::Span<const ChunkRef> chunks) override;
  absl::Status ScanDeadLetters(const LetterRef& first, LetterVisitor visit) override;
  absl::StatusOr<Lease> Claim(const ClaimRequest& request) override;
  absl::Status Write(const Lease& lease, const LedgerUpdate& update) override;
  absl::Status Delete() override;

  // These are the two halves of Write. They run inside a transaction of the caller's, with room for
  // records between them.
  absl::Status CheckFence(const Lease& lease, absl::Span<const Position> from);
  absl::Status Store(const Lease& lease, const LedgerUpdate& update);

  // Returns "chunks" or "letters" for a key of theirs. All other values are small and often read.
  std::string_view BulkKindOf(std::string_view key) const;

 private:
  std::string Key(std::string_view table, std::string_view key) const {
    return absl::StrCat(root_, table, key);
  }
  // The keys that it visits are without the root and the table.
  absl::Status ScanTable(std::string_view table, std::string_view first, KeyedStore::Visitor visit);
  absl::StatusOr<std::optional<std::string>> Get(const std::string& key);
  absl::Status Clear(std::string_view table);
  absl::Status Put(const ledger_rows::Row& row);
  absl::StatusOr<std::optional<LedgerState>> ReadRows();
  absl::StatusOr<Ownership> Held(const Lease& lease, const Partition& partition);

  KeyedStore& store_;
  const std::string root_;
};

}  // namespace oncesink
