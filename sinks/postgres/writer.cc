#include "sinks/postgres/writer.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "sinks/postgres/refused_value.h"

namespace oncesink::postgres_sink {
namespace {

// With fewer rows COPY gains nothing for its extra round trip.
constexpr size_t kFewestToCopy = 16;
constexpr size_t kCopyFlushBytes = 32 << 10;
constexpr std::string_view kCopyHeader("PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19);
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

}  // namespace

Writer::Writer(postgres::Connection& db, EncodedRows& rows)
    : db_(db),
      rows_(rows),
      verdicts_(rows.verdicts()),
      cells_(rows.cells()),
      stride_(verdicts_.size()) {}

absl::Status Writer::Write() {
  while (at_ < verdicts_.size()) {
    const Attempt attempt = Try(StretchEnd());
    if (!attempt.status.ok() && !IsBadData(attempt.status)) return attempt.status;
    if (attempt.rows > 0)
      savepoint_ = attempt.status.ok() ? Savepoint::kToKeep : Savepoint::kToUndo;
    RETURN_IF_ERROR(Learn(attempt));
  }
  if (savepoint_ == Savepoint::kToUndo) db_.Queue("ROLLBACK TO stretch");
  // Or the ledger's rows would be locked under one transaction ID and changed under another, which
  // costs a MultiXact for each commit.
  if (savepoint_ != Savepoint::kNone) db_.Queue("RELEASE stretch");
  return absl::OkStatus();
}

size_t Writer::StretchEnd() {
  suspects_.erase(suspects_.begin(), suspects_.lower_bound(at_));
  size_t end = bad_before_ > at_ ? at_ + (bad_before_ - at_ + 1) / 2 : at_ + stride_;
  if (!suspects_.empty()) {
    const size_t suspect = *suspects_.begin();
    end = bad_before_ > at_ ? std::min(end, suspect) : suspect;
  }
  return std::clamp(end, at_ + 1, verdicts_.size());
}

absl::Status Writer::Learn(const Attempt& attempt) {
  if (attempt.status.ok()) {
    if (attempt.end - at_ >= stride_) stride_ *= 2;
    at_ = attempt.end;
  } else if (attempt.conflict) {
    // The same stretch goes again, as an upsert.
  } else if (attempt.rows == 1 || attempt.proven) {
    const size_t bad = *attempt.suspect;
    if (bad < verdicts_.size()) RETURN_IF_ERROR(Reject(bad, attempt.status.message()));
    // Bad rows tend to keep their distance, and work that is done past one is done twice.
    const size_t distance = bad - std::min(last_reject_, bad);
    stride_ = std::max((std::min(stride_, 4 * (distance + 1)) + 2 * distance) / 2, size_t{2});
    last_reject_ = bad;
    // The rows before it were undone, and go again up to here.
    if (attempt.proven) {
      suspects_.insert(bad);
    } else {
      at_ = bad + 1;
    }
    bad_before_ = 0;
  } else if (attempt.suspect && suspects_.insert(*attempt.suspect).second) {
    bad_before_ = 0;
  } else {
    bad_before_ = attempt.end;
  }
  return absl::OkStatus();
}

// For a row that has just failed.
absl::Status Writer::Reject(size_t i, std::string_view reason) {
  ASSIGN_OR_RETURN(const std::optional<std::string> place,
                   FindRefusedValue(db_, "ROLLBACK TO stretch", rows_[i], cells_));
  verdicts_.Reject(i, place ? absl::StrCat(*place, ": ", reason) : std::string(reason));
  return absl::OkStatus();
}

Writer::Attempt Writer::Try(size_t end) {
  const Row* first = CopyStart(end);
  return first != nullptr ? Copy(*first, end) : RunStatements(end);
}

// The first row, if enough of those that follow it can share its COPY.
const Row* Writer::CopyStart(size_t end) {
  const Row* first = nullptr;
  size_t count = 0;
  for (size_t i = at_; i < end && count < kFewestToCopy; ++i) {
    const Row* row = rows_.WriteAt(i);
    if (row == nullptr) continue;
    if (first == nullptr) first = row;
    if (row->shape->copy == nullptr || row->shape->copy != first->shape->copy ||
        row->target->copy_is_resting())
      return nullptr;
    ++count;
  }
  return count == kFewestToCopy ? first : nullptr;
}

std::vector<std::string> Writer::SavepointCommands() {
  switch (savepoint_) {
    case Savepoint::kNone:
      return {"SAVEPOINT stretch"};
    case Savepoint::kToKeep:
      return {"RELEASE stretch", "SAVEPOINT stretch"};
    case Savepoint::kToUndo:
      return {"ROLLBACK TO stretch"};
  }
  std::unreachable();
}

Writer::Attempt Writer::Copy(const Row& first, size_t end) {
  const CopyPlan& plan = *first.shape->copy;
  Attempt attempt = {.end = first.index};
  attempt.status =
      db_.BeginCopy(absl::StrCat(absl::StrJoin(SavepointCommands(), ";"), ";", plan.sql));
  if (IsBadData(attempt.status)) attempt.status = NeedsOperator(attempt.status.message());

  std::vector<size_t> lines;
  copy_data_ = kCopyHeader;
  for (; attempt.end < end && attempt.status.ok(); ++attempt.end) {
    const Row* row = rows_.WriteAt(attempt.end);
    if (row == nullptr) continue;
    if (row->shape->copy != &plan) break;
    AppendTuple(*row, plan);
    lines.push_back(row->index);
    if (copy_data_.size() < kCopyFlushBytes) continue;
    attempt.status = db_.Copy(copy_data_);
    copy_data_.clear();
  }
  attempt.rows = lines.size();
  AppendBigEndian<int16_t>(-1, copy_data_);
  if (attempt.status.ok()) attempt.status = db_.Copy(copy_data_);
  if (attempt.status.ok()) attempt.status = db_.EndCopy();

  if (attempt.status.ok()) {
    first.target->OnCopySuccess();
  } else if (plan.may_conflict && db_.last_error().sqlstate == kUniqueViolation) {
    first.target->OnCopyConflict();
    attempt.conflict = true;
  } else if (const size_t line = CopyLine(db_.last_error().context, plan);
             line >= 1 && line <= lines.size()) {
    attempt.suspect = lines[line - 1];
    attempt.proven =
        rows_[*attempt.suspect].shape->copy_is_faithful && IsRowsOwnFault(db_.last_error(), plan);
  }
  return attempt;
}

void Writer::AppendTuple(const Row& row, const CopyPlan& plan) {
  absl::Span<const Cells::Cell> cells = cells_.Of(row);
  AppendBigEndian(static_cast<int16_t>(plan.columns.size()), copy_data_);
  for (const uint32_t column : plan.columns) {
    if (cells.empty() || cells[0].column != column) {
      AppendBigEndian<int32_t>(-1, copy_data_);
      continue;
    }
    AppendBigEndian(cells[0].size, copy_data_);
    copy_data_ += cells_.Bytes(cells[0]).value_or("");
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
  const std::vector<std::string> commands = SavepointCommands();
  for (const std::string& command : commands) db_.Queue(command);
  for (const Statement& statement : statements) Queue(statement);
  const absl::StatusOr<std::vector<postgres::Result>> results = db_.Flush();
  attempt.status = results.status();
  if (results.ok()) {
    HandleNoRows(statements, absl::MakeConstSpan(*results).subspan(commands.size()), attempt);
  } else if (IsBadData(attempt.status)) {
    const Statement& failed = statements.at(db_.last_error().statement - commands.size());
    if (failed.size() == 1) attempt.suspect = failed[0]->index;
  }
  return attempt;
}

void Writer::Queue(const Statement& statement) {
  const Shape& shape = *statement[0]->shape;
  postgres::Params params;
  if (shape.array_types.empty()) {
    for (const Cells::Cell& cell : cells_.Of(*statement[0]))
      params.push_back({std::optional<std::string>(cells_.Bytes(cell))});
  }
  for (size_t i = 0; i < shape.array_types.size(); ++i) {
    postgres::Array array(shape.array_types[i]);
    for (const Row* row : statement) array.Add(cells_.Bytes(cells_.Of(*row)[i]));
    params.push_back(std::move(array).Finish());
  }
  db_.Queue(shape.sql, params);
}

void Writer::HandleNoRows(absl::Span<const Statement> statements,
                          absl::Span<const postgres::Result> results, Attempt& attempt) {
  std::map<size_t, const Shape*> idle;
  for (size_t i = 0; i < statements.size(); ++i) {
    const Shape* shape = statements[i][0]->shape;
    if (shape->no_rows == NoRows::kAffectsNone && results[i].rows_affected() == 0)
      idle[statements[i][0]->index] = shape;
    if (shape->no_rows != NoRows::kReturnsOrdinals) continue;
    for (int row = 0; row < results[i].rows(); ++row)
      idle[statements[i].at(results[i].Int(row, 0))->index] = shape;
  }
  for (const auto& [index, shape] : idle) {
    // An update of no row has done nothing, but a user's statement or a trigger may have.
    if (attempt.status.ok() && shape->order != Order::kOneByOne &&
        !verdicts_.RejectAffectsLater(index)) {
      verdicts_.Reject(index, shape->no_rows_reason);
    } else if (attempt.status.ok()) {
      attempt.status = BadData(shape->no_rows_reason);
      attempt.suspect = index;
    } else {
      suspects_.insert(index);
    }
  }
}

}  // namespace oncesink::postgres_sink
