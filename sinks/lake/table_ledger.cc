#include "sinks/lake/table_ledger.h"

#include "base/backoff.h"
#include "base/text.h"
#include "clients/parquet/loader.h"

namespace oncesink::lake {
namespace {

constexpr std::string_view kNoteRow = "#note";
// The task verifies its lease each second, and a table's metadata may be megabytes.
constexpr absl::Duration kLongestUnread = absl::Seconds(5);
constexpr int kMostConflicts = 30;
constexpr size_t kLongestOffsets = 2000;
// A frozen writer may still upload after it has ended, so its files are looked for once more then.
// A ledger's file that no state names by then never will be.
constexpr absl::Duration kGarbageAge = absl::Hours(1);
constexpr absl::Duration kSweepInterval = absl::Minutes(10);
constexpr size_t kMostWritersForgotten = 20;
constexpr size_t kMostFilesSwept = 1000;

}  // namespace

TableLedger::TableLedger(Table& table, const Config& config, const SinkContext& context,
                         std::function<void()> on_abandon)
    : table_(table),
      config_(config),
      context_(context),
      on_abandon_(std::move(on_abandon)),
      files_(table.storage(), [this](std::string_view key) { return rows_.BulkKindOf(key); }),
      rows_(files_, context.ledger) {}

// Reading.

absl::Status TableLedger::Refresh() {
  RETURN_IF_ERROR(parquet::LoadModule().status());
  head_ = nullptr;
  refreshed_at_ = absl::InfinitePast();
  // A state's file may be removed as soon as the table names another.
  for (std::optional<int64_t> missing;;) {
    const absl::Time began = absl::Now();
    ASSIGN_OR_RETURN(const Head* head, table_.Refresh());
    const Head none;
    const Head& now = head != nullptr ? *head : none;
    ASSIGN_OR_RETURN(const bool is_loaded, files_.Load(now.ledger_folder, now.state_id));
    if (is_loaded) {
      head_ = head;
      refreshed_at_ = began;
      return absl::OkStatus();
    }
    if (std::exchange(missing, now.state_id) != now.state_id) continue;
    return NeedsOperator("table ", table_.name(), " names the ledger's file ",
                         LedgerFiles::LocationOfState(now.ledger_folder, *missing),
                         ", which is missing; put the ledger's folder back, or start anew under "
                         "another ledger.name");
  }
}

absl::Status TableLedger::RefreshUnlessRecent() {
  return absl::AbsDuration(absl::Now() - refreshed_at_) < kLongestUnread ? absl::OkStatus()
                                                                         : Refresh();
}

absl::StatusOr<std::optional<LedgerState>> TableLedger::Read() {
  RETURN_IF_ERROR(Refresh());
  // With no ledger the task would start anew, and `create` would take the table's name.
  if (head_ == nullptr && has_claimed_) return CheckMayCommit();
  return rows_.Read();
}

// Those of one commit are in one file, and so are loaded together.
absl::StatusOr<std::vector<ChunkRef>> TableLedger::ChunksByAge(
    absl::Span<const Partition> partitions) {
  ASSIGN_OR_RETURN(std::vector<ChunkRef> chunks, rows_.ListChunks(partitions));
  std::ranges::stable_sort(chunks, {}, &ChunkRef::committed_ms);
  return chunks;
}

absl::StatusOr<std::vector<ChunkRef>> TableLedger::ListChunks(
    absl::Span<const Partition> partitions) {
  RETURN_IF_ERROR(Refresh());
  return ChunksByAge(partitions);
}

absl::StatusOr<std::vector<ChunkRef>> TableLedger::GlanceAtChunks(
    absl::Span<const Partition> partitions) {
  RETURN_IF_ERROR(RefreshUnlessRecent());
  return ChunksByAge(partitions);
}

absl::StatusOr<std::vector<Chunk>> TableLedger::LoadChunks(absl::Span<const ChunkRef> chunks) {
  RETURN_IF_ERROR(RefreshUnlessRecent());
  return rows_.LoadChunks(chunks);
}

absl::Status TableLedger::ScanDeadLetters(const LetterRef& first, LetterVisitor visit) {
  RETURN_IF_ERROR(Refresh());
  return rows_.ScanDeadLetters(first, visit);
}

absl::StatusOr<int64_t> TableLedger::CountDeadLetters() {
  if (has_staged()) return Ledger::CountDeadLetters();
  RETURN_IF_ERROR(Refresh());
  return std::ranges::count_if(files_.stored() | std::views::keys, [this](const std::string& key) {
    return rows_.BulkKindOf(key) == "letters";
  });
}

absl::Status TableLedger::Verify(const Lease& lease) {
  const absl::Time before = refreshed_at_;
  absl::Status status = RefreshUnlessRecent();
  if (status.ok()) status = CheckMayCommit();
  if (status.ok()) status = rows_.Verify(lease);
  if (status.ok() && refreshed_at_ != before) status = CheckTakesRows();
  return status.ok() ? status : Abandon(status);
}

// Whether to go on.

absl::Status TableLedger::CheckMayCommit() const {
  // A connector that has been running waits, since a table is missing while it is replaced.
  if (head_ == nullptr)
    return Denied(
        "table ", table_.name(), " does not exist; ",
        has_claimed_ ? "put it back, or restart the connector" : "create it, or set sink.create");
  if (files_.has_conflict()) return Fenced("the ledger has another owner or position");
  return At("table " + table_.name(), head_->objection);
}

std::string_view TableLedger::note() const {
  const auto row = files_.stored().find(kNoteRow);
  return row != files_.stored().end() ? std::string_view(row->second.value) : "";
}

absl::Status TableLedger::CheckTakesRows() {
  RETURN_IF_ERROR(CheckMayCommit());
  ASSIGN_OR_RETURN(const std::optional<Rollback> rollback, table_.FindRollback(note()));
  if (!rollback || rollback->mark == config_.accept_rollback) return absl::OkStatus();
  return NeedsOperator(
      "table ", table_.name(), " was rolled back: ", rollback->description,
      ", so it may lack rows that the ledger counts as delivered. Undo that; or to deliver them "
      "again, "
      "run: oncesink offsets reset FILE --redeliver ",
      rollback->offsets.empty()
          ? "--to TIME"
          : absl::StrCat("--topic T --partition P --to N, once for each T:P=N of ",
                         Printable(rollback->offsets, kLongestOffsets)),
      ". Then, or to go on without them, set sink.accept_rollback to \"", rollback->mark, "\"");
}

// Writing.

absl::StatusOr<std::string> TableLedger::DescribeOffsets() {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, rows_.Read());
  std::string text;
  for (const Ownership& own : state.value_or(LedgerState()).partitions)
    absl::StrAppend(&text, text.empty() ? "" : " ", own.position.partition, "=", own.position.next);
  return text.size() <= kLongestOffsets ? text : "";
}

absl::StatusOr<bool> TableLedger::TryPublish(absl::Span<const DataFile> files, Changes more) {
  Change change = {writer_->NextName(), NewFileId(absl::Now()), files};
  ASSIGN_OR_RETURN(change.offsets, DescribeOffsets());
  ASSIGN_OR_RETURN(const std::optional<Rollback> rollback, table_.FindRollback(note()));
  const bool is_accepted = rollback && rollback->mark == config_.accept_rollback;
  // What is left after a rollback must not go missing either.
  change.must_stay = !files.empty() || (is_accepted && !more.contains(kNoteRow));
  const bool starts_anew = is_accepted || more.contains(kNoteRow);
  ASSIGN_OR_RETURN(more[std::string(kNoteRow)],
                   table_.NoteAfter(starts_anew ? "" : note(), change));
  Writer after = *writer_;
  ++after.commits;
  more[after.key()] = after.Pack();

  ASSIGN_OR_RETURN(LedgerFiles::State state, files_.Write(change.state_id, more));
  std::vector<std::string> leftovers = {
      LedgerFiles::LocationOfState(head_->ledger_folder, change.state_id)};
  // Even a failure may have changed the table.
  refreshed_at_ = absl::InfinitePast();
  ASSIGN_OR_RETURN(const bool has_landed, table_.Commit(change, leftovers));
  if (has_landed) {
    files_.Adopt(change.state_id, std::move(state));
    return true;
  }
  // A proxy may have sent the request twice, and passed on the second answer.
  if (const absl::Status status = Refresh(); !status.ok()) return ReplyLost(status.message());
  const uint64_t commits = Writer::In(files_.stored(), after.name).commits;
  if (commits > writer_->commits) {
    files_.DropStaged();
    return true;
  }
  if (commits < writer_->commits) return ReplyLost("the ledger has forgotten this lease");
  for (const std::string& file : leftovers) table_.storage().Remove(file).IgnoreError();
  return false;
}

absl::Status TableLedger::Publish(absl::Span<const DataFile> files,
                                  absl::FunctionRef<absl::Status(Changes&)> prepare) {
  for (int conflicts = 0; conflicts < kMostConflicts; ++conflicts) {
    // Most conflicts are with one commit, and need no wait.
    if (conflicts > 1) {
      RETURN_IF_ERROR(table_.storage().Pause(
          Backoff(conflicts / 4, absl::Seconds(1), absl::StrCat(writer_->name, conflicts))));
    }
    if (conflicts != 1) RETURN_IF_ERROR(Refresh());
    Changes more;
    RETURN_IF_ERROR(prepare(more));
    ASSIGN_OR_RETURN(const bool has_landed, TryPublish(files, std::move(more)));
    if (!has_landed) continue;
    writer_.reset();
    return absl::OkStatus();
  }
  return Unavailable("other writers have committed to table ", table_.name(), " first, ",
                     kMostConflicts, " times in a row");
}

absl::Status TableLedger::Abandon(absl::Status cause) {
  if (writer_) {
    lost_ = Fenced("what was staged is lost: ", cause.message());
    just_ended_.push_back(writer_->name);
  }
  writer_.reset();
  files_.DropStaged();
  on_abandon_();
  // A worker that was replaced while it was frozen may have uploaded since.
  if (OutcomeOf(cause) == Outcome::kFenced) RemoveGarbage();
  return cause;
}

absl::Status TableLedger::Stage(const Lease& lease, const LedgerUpdate& update) {
  RETURN_IF_ERROR(lost_);
  if (head_ == nullptr) RETURN_IF_ERROR(Refresh());
  absl::Status status = CheckMayCommit();
  if (status.ok()) status = rows_.Write(lease, update);
  if (!status.ok()) return Abandon(status);
  if (!writer_) writer_ = Writer::In(files_.stored(), Writer::NameOf(lease.token));
  return absl::OkStatus();
}

absl::Status TableLedger::Flush(const Layout* layout, absl::Span<const DataFile> files) {
  RETURN_IF_ERROR(lost_);
  if (!writer_) return absl::OkStatus();
  const absl::Status status = Publish(files, [&](Changes& /*more*/) -> absl::Status {
    if (layout == nullptr) return CheckMayCommit();
    RETURN_IF_ERROR(CheckTakesRows());
    // Rows may lack a column that is new, and rejects may now be wrong.
    if (*layout == *head_->layout) return absl::OkStatus();
    return Unavailable("table ", table_.name(),
                       " has been altered, so its uncommitted records are read again");
  });
  if (!status.ok()) return Abandon(status);
  RemoveGarbage();
  return absl::OkStatus();
}

absl::Status TableLedger::Write(const Lease& lease, const LedgerUpdate& update) {
  RETURN_IF_ERROR(Refresh());
  RETURN_IF_ERROR(Stage(lease, update));
  return Flush(nullptr, {});
}

// Marks the writers whose tokens are gone from the staged rows, and forgets those of long ago.
absl::Status TableLedger::EndWriters(Changes& more) {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, rows_.Read());
  std::set<std::string> living;
  for (const Ownership& own : state.value_or(LedgerState()).partitions)
    living.insert(Writer::NameOf(own.token));
  const absl::Time now = absl::Now();
  size_t forgotten = 0;
  for (auto [name, writer] : Writer::AllIn(files_.stored())) {
    if (!writer.ended_at && !living.contains(name)) {
      writer.ended_at = now;
      more[writer.key()] = writer.Pack();
      if (!std::ranges::contains(just_ended_, name)) just_ended_.push_back(name);
    } else if (writer.ended_at && now - *writer.ended_at > kGarbageAge &&
               forgotten++ < kMostWritersForgotten) {
      // Without the right to delete, the files stay, but the state must not grow.
      RemoveUncommitted(writer, *head_, table_.storage()).IgnoreError();
      more[writer.key()].reset();
    }
  }
  return absl::OkStatus();
}

absl::Status TableLedger::ChangeOwners(std::string_view token,
                                       absl::FunctionRef<absl::Status(Changes&)> stage) {
  writer_ = {Writer::NameOf(token)};
  const absl::Status status = Publish({}, [&](Changes& more) -> absl::Status {
    files_.DropStaged();
    RETURN_IF_ERROR(CheckMayCommit());
    RETURN_IF_ERROR(stage(more));
    return EndWriters(more);
  });
  writer_.reset();
  files_.DropStaged();
  if (status.ok()) RemoveGarbage();
  return status;
}

absl::StatusOr<Lease> TableLedger::Claim(const ClaimRequest& request) {
  Abandon(absl::OkStatus()).IgnoreError();
  lost_ = absl::OkStatus();
  if (config_.table.create && request.first_start && !has_claimed_) {
    RETURN_IF_ERROR(Refresh());
    if (head_ == nullptr) RETURN_IF_ERROR(table_.Create());
  }
  Lease lease;
  RETURN_IF_ERROR(ChangeOwners(request.token, [&](Changes& /*more*/) -> absl::Status {
    ASSIGN_OR_RETURN(lease, rows_.Claim(request));
    return absl::OkStatus();
  }));
  has_claimed_ = true;
  return lease;
}

absl::Status TableLedger::Delete() {
  Abandon(absl::OkStatus()).IgnoreError();
  RETURN_IF_ERROR(Refresh());
  if (head_ == nullptr || !head_->state_id) return absl::OkStatus();
  // No later state can name a file that is there before the deletion.
  const std::string folder = head_->ledger_folder;
  ASSIGN_OR_RETURN(const std::vector<storage::Listed> files, table_.storage().List(folder));
  RETURN_IF_ERROR(ChangeOwners(absl::StrCat(NewFileId(absl::Now())), [&](Changes& more) {
    more[std::string(kNoteRow)].reset();
    return rows_.Delete();
  }));
  for (const storage::Listed& file : files) {
    if (TimeOfFile(file.name))
      RETURN_IF_ERROR(table_.storage().Remove(absl::StrCat(folder, "/", file.name)));
  }
  return absl::OkStatus();
}

// Garbage.

// It goes by the age of the state, and not by the clock: this worker may have been frozen since.
// Whoever commits later names only that state's files, and younger ones.
absl::Status TableLedger::RemoveOldFiles() {
  const std::set<std::string> in_use = files_.NamesInUse();
  const auto state =
      std::ranges::find_if(in_use, [](auto& name) { return name.ends_with("state"); });
  if (state == in_use.end()) return absl::OkStatus();
  const absl::Time limit = *TimeOfFile(*state) - kGarbageAge;
  ASSIGN_OR_RETURN(const std::vector<storage::Listed> files,
                   table_.storage().List(head_->ledger_folder));
  size_t swept = 0;
  for (const storage::Listed& file : files) {
    if (TimeOfFile(file.name).value_or(limit) >= limit || in_use.contains(file.name)) continue;
    if (++swept > kMostFilesSwept) {
      sweep_at_ = absl::InfinitePast();
      break;
    }
    RETURN_IF_ERROR(table_.storage().Remove(absl::StrCat(head_->ledger_folder, "/", file.name)));
  }
  return absl::OkStatus();
}

void TableLedger::RemoveGarbage() {
  if (head_ == nullptr) return;
  absl::Status status;
  for (const std::string& name : std::exchange(just_ended_, {})) {
    const Writer writer = Writer::In(files_.stored(), name);
    if (writer.ended_at) status.Update(RemoveUncommitted(writer, *head_, table_.storage()));
  }
  if (absl::Now() >= sweep_at_) {
    sweep_at_ = absl::Now() + kSweepInterval;
    status.Update(RemoveOldFiles());
  }
  if (!status.ok()) context_.log.Warning("files that nothing needs are left: ", status.message());
}

}  // namespace oncesink::lake
