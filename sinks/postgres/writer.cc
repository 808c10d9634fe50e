#include "sinks/postgres/writer.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "sinks/postgres/refused_value.h"
#include "sinks/postgres/statements.h"

namespace oncesink::postgres_sink {
namespace {

constexpr size_t kFewestToCopy = 16;
// A COPY takes about so much less time for a row than a statement does.
constexpr absl::Duration kSavedByCopy = absl::Microseconds(2);
// With a longer round trip, two of them cost more than sifting a refused row out does.
constexpr absl::Duration kLongestNearRoundTrip = absl::Microseconds(400);
// With a larger share of refused rows, the stretches between them are too short for COPY.
constexpr double kMostRefusedForCopy = 0.02;
constexpr size_t kCopyFlushBytes = 32 << 10;
constexpr std::string_view kUniqueViolation = "23505";

// From "COPY orders, line 57"; 0 if it is not there. A server in another language is only slower.
size_t CopyLine(std::string_view context, const CopyPlan& plan) {
  const size_t mark = context.rfind(plan.line_mark);
  if (mark == std::string_view::npos) return 0;
  context.remove_prefix(mark + plan.line_mark.size());
  size_t line = 0;
  return absl::SimpleAtoi(context.substr(0, context.find_first_not_of("0123456789")), &line) ? line
                                                                                             : 0;
}

// A CHECK or NOT NULL constraint, which looks at nothing but the row. A record's own text is quoted
// in the context, and could pass for a second line number.
bool IsRowsOwnFault(const postgres::ServerError& error, const CopyPlan& plan) {
  return (error.sqlstate == "23514" || error.sqlstate == "23502") &&
         error.context.rfind(plan.line_mark) == 0;
}

// Returns the COPY that takes all the record's rows of its own table, if there is one.
const CopyPlan* CopyOf(const Row& row) {
  const auto goes_alike = [&](const Row& own) { return own.shape->copy == row.shape->copy; };
  return !row.is_group || std::ranges::all_of(row.parts, goes_alike) ? row.shape->copy : nullptr;
}

}  // namespace

Writer::Writer(postgres::Connection& db, EncodedRows& rows)
    : db_(db),
      rows_(rows),
      verdicts_(rows.verdicts()),
      cells_(rows.cells()),
      stride_(verdicts_.size()) {}

std::string Writer::FirstCopy() {
  const Row* first = ExpectsRefusals() ? nullptr : CopyStart(verdicts_.size());
  return first != nullptr ? absl::StrCat("SAVEPOINT stretch;", first->shape->copy->sql) : "";
}

absl::Status Writer::Write() {
  if (!db_.is_copying() && ExpectsRefusals()) RETURN_IF_ERROR(Sift(verdicts_.size()));
  while (at_ < verdicts_.size()) {
    const size_t end = StretchEnd();
    const Row* first = CopyStart(end);
    const Attempt attempt = first != nullptr ? Copy(*first, end) : RunStatements(end);
    if (!attempt.status.ok() && !IsBadData(attempt.status)) return attempt.status;
    if (attempt.rows > 0)
      savepoint_ = attempt.status.ok() ? Savepoint::kToKeep : Savepoint::kToUndo;
    RETURN_IF_ERROR(Learn(attempt));
  }
  NoteNamedRefusals();
  if (savepoint_ == Savepoint::kToUndo) db_.Queue(kUndo);
  // Or the ledger's rows would be locked under one transaction ID and changed under another, which
  // costs a MultiXact for each commit.
  if (savepoint_ != Savepoint::kNone) db_.Queue(kKeep);
  return absl::OkStatus();
}

bool Writer::is_near() const { return db_.round_trip() <= kLongestNearRoundTrip; }

// Returns whether trying the whole batch at once would most likely be wasted.
bool Writer::ExpectsRefusals() {
  for (size_t i = 0; i < verdicts_.size(); ++i) {
    const Row* row = rows_.WriteAt(i);
    if (row == nullptr) continue;
    const History& history = row->target->history();
    const bool is_copy_cheaper = history.copy_names_refusals && !history.copy_is_resting() &&
                                 is_near() && history.refused_share < kMostRefusedForCopy;
    return !is_copy_cheaper && history.refused_share * static_cast<double>(verdicts_.size()) >= 3;
  }
  return false;
}

// The sifter counts only the refusals that it has found itself.
void Writer::NoteNamedRefusals() {
  const std::vector<const Row*> refused = rows_.refused();
  if (refused.empty()) return;
  History& history = refused[0]->target->history();
  if (!history.copy_names_refusals) return;
  history.refused_share =
      static_cast<double>(refused.size()) / static_cast<double>(verdicts_.size());
}

size_t Writer::StretchEnd() const {
  return std::min(last_reject_ > at_ ? last_reject_ : at_ + stride_, verdicts_.size());
}

absl::Status Writer::Learn(const Attempt& attempt) {
  if (attempt.status.ok()) {
    if (attempt.end - at_ >= stride_) stride_ *= 2;
    at_ = attempt.end;
    return absl::OkStatus();
  }
  // The same stretch goes again, as an upsert.
  if (attempt.conflict) return absl::OkStatus();
  if (attempt.refused == nullptr) return Sift(attempt.end);

  const size_t bad = attempt.refused->index;
  RETURN_IF_ERROR(Reject(*attempt.refused, attempt.status));
  // Bad rows tend to keep their distance, and work that is done past one is done twice.
  const size_t distance = bad - std::min(last_reject_, bad);
  stride_ = std::max((std::min(stride_, 4 * (distance + 1)) + 2 * distance) / 2, size_t{2});
  last_reject_ = bad;
  return absl::OkStatus();
}

// The row has just failed.
absl::Status Writer::Reject(const Row& row, const absl::Status& cause) {
  if (row.index >= verdicts_.size()) return absl::OkStatus();
  Refusal refusal = {&row, db_.last_error(), std::string(cause.message())};
  RETURN_IF_ERROR(NameRefusedValues(db_, kUndo, {&refusal, 1}, cells_));
  rows_.Refuse(row, refusal.reason);
  return absl::OkStatus();
}

absl::Status Writer::Sift(size_t end) {
  if (!sifter_) sifter_.emplace(db_, rows_);
  while (at_ < std::min(end, verdicts_.size())) {
    // A reject may have ended the batch early.
    end = std::min(end, verdicts_.size());
    ASSIGN_OR_RETURN(const size_t reached, sifter_->Sift(at_, end, SavepointCommands(), kUndo));
    const bool has_moved = std::exchange(at_, reached) < reached;
    savepoint_ = has_moved ? Savepoint::kToKeep : Savepoint::kToUndo;
    if (has_moved) continue;
    // A single row needs no sifting, so this is sure to move.
    stride_ = 1;
    last_reject_ = 0;
    break;
  }
  return absl::OkStatus();
}

// Returns the first row, if enough of those that follow it can share its COPY. That takes a round
// trip more than statements do, and one more if other rows follow. The batch's first is begun with
// its transaction.
const Row* Writer::CopyStart(size_t end) {
  const Row* first = nullptr;
  size_t count = 0;
  size_t i = at_;
  for (; i < end; ++i) {
    const Row* row = rows_.WriteAt(i);
    if (row == nullptr) continue;
    if (first == nullptr) first = row;
    if (CopyOf(*row) == nullptr || row->shape->copy != first->shape->copy ||
        row->target->history().copy_is_resting())
      break;
    // Each child table's COPY takes round trips of its own.
    if (!row->child_rows().empty() && !is_near()) break;
    count += row->own_rows().size();
  }
  if (db_.is_copying()) return first;
  if (count < kFewestToCopy) return nullptr;
  const bool is_all = savepoint_ == Savepoint::kNone && i == end;
  return is_all || is_near() || count * kSavedByCopy > 2 * db_.round_trip() ? first : nullptr;
}

std::vector<std::string> Writer::SavepointCommands() const {
  switch (savepoint_) {
    case Savepoint::kNone:
      return {"SAVEPOINT stretch"};
    case Savepoint::kToKeep:
      return {kKeep, "SAVEPOINT stretch"};
    case Savepoint::kToUndo:
      return {kUndo};
  }
  std::unreachable();
}

Writer::Attempt Writer::Copy(const Row& first, size_t end) {
  const CopyPlan& plan = *first.shape->copy;
  Attempt attempt = {.end = first.index};
  if (!db_.is_copying()) {
    attempt.status =
        db_.BeginCopy(absl::StrCat(absl::StrJoin(SavepointCommands(), ";"), ";", plan.sql));
  }
  if (IsBadData(attempt.status)) attempt.status = NeedsOperator(attempt.status.message());

  std::vector<const Row*> lines;
  for (; attempt.end < end && attempt.status.ok(); ++attempt.end) {
    const Row* row = rows_.WriteAt(attempt.end);
    if (row == nullptr) continue;
    if (CopyOf(*row) != &plan) break;
    for (const Row& own : row->own_rows()) lines.push_back(&own);
  }
  attempt.rows = lines.size();
  if (attempt.status.ok()) attempt.status = SendTuples(lines, plan);

  if (attempt.status.ok()) {
    first.target->history().OnCopySuccess();
    attempt.status = WriteChildren(lines);
  } else if (plan.may_conflict && db_.last_error().sqlstate == kUniqueViolation) {
    first.target->history().OnCopyConflict();
    attempt.conflict = true;
  } else {
    const size_t line = CopyLine(db_.last_error().context, plan);
    const bool is_named = line >= 1 && line <= lines.size() &&
                          lines[line - 1]->shape->copy_is_faithful &&
                          IsRowsOwnFault(db_.last_error(), plan);
    first.target->history().copy_names_refusals = is_named;
    if (is_named && is_near()) attempt.refused = lines[line - 1];
  }
  return attempt;
}

// Ends the COPY that has been begun.
absl::Status Writer::SendTuples(absl::Span<const Row* const> rows, const CopyPlan& plan) {
  copy_data_.clear();
  for (const Row* row : rows) {
    AppendTuple(*row, plan);
    if (copy_data_.size() < kCopyFlushBytes) continue;
    RETURN_IF_ERROR(db_.Copy(copy_data_));
    copy_data_.clear();
  }
  RETURN_IF_ERROR(db_.Copy(copy_data_));
  return db_.EndCopy();
}

absl::Status Writer::WriteChildren(absl::Span<const Row* const> copied) {
  bool has_queued = false;
  for (const Statement& statement : GroupChildRows(copied, Parents::kWereCopied)) {
    if (statement.copy == nullptr) {
      QueueStatement(statement, cells_, db_);
      has_queued = true;
      continue;
    }
    if (std::exchange(has_queued, false)) RETURN_IF_ERROR(db_.Flush().status());
    RETURN_IF_ERROR(db_.BeginCopy(statement.copy->sql));
    RETURN_IF_ERROR(SendTuples(statement.rows, *statement.copy));
  }
  return has_queued ? db_.Flush().status() : absl::OkStatus();
}

void Writer::AppendTuple(const Row& row, const CopyPlan& plan) {
  absl::Span<const Cells::Cell> cells = cells_.Of(row);
  AppendBigEndian(static_cast<int16_t>(plan.columns.size()), copy_data_);
  if (cells.size() == plan.columns.size()) {
    copy_data_ += cells_.Sized(cells.front(), cells.back());
    return;
  }
  for (const uint32_t column : plan.columns) {
    if (cells.empty() || cells[0].column != column) {
      AppendBigEndian<int32_t>(-1, copy_data_);
      continue;
    }
    copy_data_ += cells_.Sized(cells[0], cells[0]);
    cells.remove_prefix(1);
  }
}

Writer::Attempt Writer::RunStatements(size_t end) {
  std::vector<const Row*> rows;
  for (size_t i = at_; i < end; ++i) {
    if (const Row* row = rows_.WriteAt(i)) rows.push_back(row);
  }
  Attempt attempt = {.end = end, .rows = rows.size()};
  if (rows.empty()) return attempt;

  const std::vector<Statement> statements = GroupIntoStatements(rows, cells_);
  for (const std::string& command : SavepointCommands()) db_.Queue(command);
  for (const Statement& statement : statements) QueueStatement(statement, cells_, db_);
  const absl::StatusOr<std::vector<postgres::Result>> results = db_.Flush();
  attempt.status = results.status();
  if (rows.size() == 1) attempt.refused = rows[0];
  if (!results.ok()) return attempt;

  const std::vector<const Row*> idle =
      FindIdleRows(statements, absl::MakeConstSpan(*results).last(statements.size()));
  for (const Row* row : idle) {
    if (row->may_leave_trace() || verdicts_.RejectAffectsLater(row->index)) {
      attempt.status = BadData(row->shape->no_rows_reason);
      break;
    }
    rows_.Refuse(*row, row->shape->no_rows_reason);
  }
  return attempt;
}

}  // namespace oncesink::postgres_sink
