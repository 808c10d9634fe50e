#pragma once

#include <optional>
#include <string>

#include "sinks/lake/config.h"
#include "sinks/lake/writers.h"

namespace oncesink::lake {

// The ledger, as files that the table's own commit names. Reads show what is staged. One thread at
// a time uses it.
class TableLedger final : public Ledger {
 public:
  // The first three must outlive it. `on_abandon` is told whenever staged work is dropped.
  TableLedger(
      Table& table, const Config& config, const SinkContext& context,
      std::function<void()> on_abandon = [] {});

  absl::StatusOr<std::optional<LedgerState>> Read() override;
  absl::StatusOr<std::vector<ChunkRef>> ListChunks(absl::Span<const Partition> partitions) override;
  absl::StatusOr<std::vector<ChunkRef>> GlanceAtChunks(
      absl::Span<const Partition> partitions) override;
  absl::StatusOr<std::vector<Chunk>> LoadChunks(absl::Span<const ChunkRef> chunks) override;
  absl::Status ScanDeadLetters(const LetterRef& first, LetterVisitor visit) override;
  absl::StatusOr<int64_t> CountDeadLetters() override;
  absl::Status Verify(const Lease& lease) override;
  absl::StatusOr<Lease> Claim(const ClaimRequest& request) override;
  absl::Status Write(const Lease& lease, const LedgerUpdate& update) override;
  absl::Status Delete() override;

  // Reads the table and its ledger anew.
  absl::Status Refresh();
  // It is null if there is no table.
  const Head* head() const { return head_; }
  // Fails unless the table, as it was last read, is there and may take more rows.
  absl::Status CheckTakesRows();

  absl::Status Stage(const Lease& lease, const LedgerUpdate& update);
  bool has_staged() const { return writer_.has_value(); }
  size_t staged_bytes() const { return files_.staged_bytes(); }
  // Returns how the names of the staged commit's files must begin.
  std::string commit_name() const { return writer_->NextName(); }
  // Commits what is staged. If `layout` is not null, the records have been encoded for it, and
  // `files` hold them.
  absl::Status Flush(const Layout* layout, absl::Span<const DataFile> files);
  // Drops what is staged. If that was anything, nothing more is stored before a claim.
  absl::Status Abandon(absl::Status cause);

 private:
  using Changes = LedgerFiles::Changes;

  absl::Status RefreshUnlessRecent();
  absl::Status CheckMayCommit() const;
  absl::StatusOr<std::vector<ChunkRef>> ChunksByAge(absl::Span<const Partition> partitions);
  std::string_view note() const;
  absl::StatusOr<std::string> DescribeOffsets();
  // Commits until that has landed. `prepare` runs on each head that it tries.
  absl::Status Publish(absl::Span<const DataFile> files,
                       absl::FunctionRef<absl::Status(Changes&)> prepare);
  absl::StatusOr<bool> TryPublish(absl::Span<const DataFile> files, Changes more);
  // Commits under a new token. Another's commit is no conflict: `stage` then runs again.
  absl::Status ChangeOwners(std::string_view token,
                            absl::FunctionRef<absl::Status(Changes&)> stage);
  absl::Status EndWriters(Changes& more);
  void RemoveGarbage();
  absl::Status RemoveOldFiles();

  Table& table_;
  const Config& config_;
  const SinkContext& context_;
  const std::function<void()> on_abandon_;
  LedgerFiles files_;
  KeyedLedger rows_;
  const Head* head_ = nullptr;
  bool has_claimed_ = false;
  absl::Time refreshed_at_ = absl::InfinitePast();

  std::optional<Writer> writer_;         // It is set while something is staged.
  absl::Status lost_;                    // Why staged work was dropped, until the next claim.
  std::vector<std::string> just_ended_;  // These writers' garbage is still to be removed.
  absl::Time sweep_at_ = absl::InfinitePast();
};

}  // namespace oncesink::lake
