#include "sinks/postgres/sifter.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/container/flat_hash_set.h"

namespace oncesink::postgres_sink {
namespace {

constexpr const char* kBeginPiece = "SAVEPOINT piece";
constexpr const char* kUndoPiece = "ROLLBACK TO piece";
constexpr const char* kKeepPiece = "RELEASE piece";
// A piece of up to so many rows that fails is cut into single ones.
constexpr size_t kSmallPiece = 16;
constexpr uint32_t kAnyPiece = 1 << 30;
constexpr size_t kFewestToPrepare = 8;
// Rows that fail only sometimes could keep it going for ever.
constexpr int kMostUndos = 6;

uint32_t SmallerPiece(size_t rows) {
  return rows <= kSmallPiece ? 1 : static_cast<uint32_t>(std::sqrt(static_cast<double>(rows)));
}

// The writes that have been left for a later round.
class LeftOut {
 public:
  explicit LeftOut(const Cells& cells) : cells_(cells) {}

  void Add(const Row& row) {
    std::string key = row.target->KeyOf(row, cells_);
    is_by_key_ &= row.shape->order == Order::kByKey && !key.empty();
    is_linked_ |= row.shape->linked;
    keys_.insert(std::move(key));
    targets_.insert(row.target);
  }

  // Returns whether it may matter that a later row has gone ahead of them.
  bool MayAffect(const Row& later) const {
    if (targets_.empty()) return false;
    const bool crosses_tables = targets_.size() > 1 || !targets_.contains(later.target);
    if (!is_by_key_ || later.shape->order != Order::kByKey ||
        (crosses_tables && (is_linked_ || later.shape->linked)))
      return true;
    const std::string key = later.target->KeyOf(later, cells_);
    return key.empty() || keys_.contains(key);
  }

 private:
  const Cells& cells_;
  absl::flat_hash_set<std::string> keys_;
  absl::flat_hash_set<const Target*> targets_;
  bool is_by_key_ = true;
  bool is_linked_ = false;
};

}  // namespace

Sifter::Sifter(postgres::Connection& db, EncodedRows& rows)
    : db_(db), rows_(rows), verdicts_(rows.verdicts()), notes_(verdicts_.size()) {}

absl::StatusOr<size_t> Sifter::Sift(size_t begin, size_t end,
                                    std::vector<std::string> begin_commands,
                                    const std::string& undo) {
  // These go ahead of whatever is sent next.
  std::vector<std::string> commands = std::move(begin_commands);
  if (std::exchange(searched_until_, end) < end) RETURN_IF_ERROR(FindOrphans(begin, end, commands));
  const uint32_t first_size = FirstPieceSize(begin, end);
  for (size_t i = begin; i < end; ++i) {
    if (notes_[i].piece_size == Note().piece_size) notes_[i].piece_size = first_size;
  }
  if (order_matters_) end = FindLikelyWrite(begin, end);
  const Verdicts before = verdicts_;
  for (int undos = 0; undos <= kMostUndos;) {
    // With the suspects left for later, all the others make one piece.
    std::vector<Piece> pieces = Cut(begin, end, /*with_suspects=*/order_matters_);
    if (pieces.empty()) pieces = Cut(begin, end, /*with_suspects=*/true);
    std::optional<size_t> disorder = FindDisorder(begin, end);
    if (!disorder && pieces.empty()) {
      for (const std::string& command : commands) db_.Queue(command);
      NoteShare(begin, end);
      return end;
    }
    if (!disorder) {
      ASSIGN_OR_RETURN(Round round, Send(pieces, commands));
      commands = {kUndoPiece, kKeepPiece};
      std::ranges::sort(round.refusals, {}, [](const Refusal& one) { return one.row->index; });
      for (const Refusal& refusal : round.refusals) {
        const size_t i = refusal.row->index;
        if (i < verdicts_.size() && verdicts_.is_write(i))
          rows_.Refuse(*refusal.row, refusal.reason);
      }
      if (!round.has_left_trace) continue;
    }
    ++undos;
    order_matters_ = true;
    // What a halt or a copy makes of the rest is not known until the rows before it are settled.
    if (disorder && *disorder > begin) end = std::min(end, *disorder);
    verdicts_ = before;
    for (Note& note : absl::MakeSpan(notes_).subspan(begin)) note.is_sent = note.is_applied = false;
    end = FindLikelyWrite(begin, end);
    commands = {undo};
  }
  return begin;
}

// A foreign key is checked only once all rows of a statement are in, and names one of them. Asking
// the parent table finds them all at once. That only decides how the pieces are cut.
absl::Status Sifter::FindOrphans(size_t begin, size_t end, std::vector<std::string>& commands) {
  std::map<const Shape*, Statement> by_shape;
  const Target* target = nullptr;
  for (size_t i = begin; i < end; ++i) {
    const Row* row = rows_.WriteAt(i);
    if (row == nullptr) continue;
    // The parents may be among these rows.
    if (target != nullptr && row->target != target) return absl::OkStatus();
    target = row->target;
    for (const Row& own : row->own_rows()) {
      if (!own.shape->orphans_sql.empty())
        by_shape.try_emplace(own.shape, &own.shape->orphans_sql).first->second.rows.push_back(&own);
    }
  }
  if (by_shape.empty()) return absl::OkStatus();

  BeginRound(std::exchange(commands, {kUndoPiece, kKeepPiece}), {});
  for (const auto& [shape, statement] : by_shape) {
    db_.Queue(kUndoPiece);
    QueueStatement(statement, rows_.cells(), db_);
    db_.EndPart();
  }
  std::optional<decltype(by_shape)::iterator> next;
  return db_.FlushParts([&](const postgres::Connection::Part& part) {
    if (!next) {
      next = by_shape.begin();
      return part.status;
    }
    const std::vector<const Row*>& rows = (*next)++->second.rows;
    if (!part.status.ok() || part.results[1].rows() == 0) return absl::OkStatus();
    for (const Row* row : rows) notes_[row->index].piece_size = kAnyPiece;
    for (int i = 0; i < part.results[1].rows(); ++i)
      notes_[rows.at(part.results[1].Int(i, 0))->index] = {.piece_size = 1, .is_suspect = true};
    return absl::OkStatus();
  });
}

// The cost is least if about one piece fails for each row of a piece.
uint32_t Sifter::FirstPieceSize(size_t begin, size_t end) {
  for (size_t i = begin; i < end; ++i) {
    const Row* row = rows_.WriteAt(i);
    if (row == nullptr) continue;
    const double share = row->target->history().refused_share;
    if (share > 0) return static_cast<uint32_t>(std::sqrt(1 / share));
    break;
  }
  return SmallerPiece(end - begin);
}

// Returns where the first copy is that is likely to become a write. The rows after it must wait
// until that is known.
size_t Sifter::FindLikelyWrite(size_t begin, size_t end) const {
  for (size_t i = begin; i < end; ++i) {
    const std::optional<size_t> original = verdicts_.copy_before(i);
    if (verdicts_[i] == Verdict::kDuplicate && original && *original >= begin &&
        notes_[*original].has_failed)
      return i;
  }
  return end;
}

// Returns the writes that are still to be sent.
std::vector<Sifter::Piece> Sifter::Cut(size_t begin, size_t end, bool with_suspects) {
  std::vector<Piece> pieces;
  size_t room = 0;
  for (size_t i = begin; i < end; ++i) {
    const Note& note = notes_[i];
    const Row* row = note.is_sent ? nullptr : rows_.WriteAt(i);
    if (row == nullptr || (note.is_suspect && !with_suspects)) continue;
    if (room == 0 || pieces.back().rows.size() >= note.piece_size) {
      pieces.emplace_back();
      room = note.piece_size;
    }
    pieces.back().rows.push_back(row);
    room = std::min<size_t>(room - 1, note.piece_size - pieces.back().rows.size());
  }
  for (Piece& piece : pieces) piece.statements = GroupIntoStatements(piece.rows, rows_.cells());
  return pieces;
}

// Sends the first part of a round.
void Sifter::BeginRound(absl::Span<const std::string> commands, absl::Span<const Piece> pieces) {
  for (const std::string& command : commands) db_.Queue(command);
  db_.Queue(kBeginPiece);
  // Parsing a small piece's statement takes longer than running it.
  if (pieces.size() >= kFewestToPrepare) {
    for (const char* command : {kBeginPiece, kUndoPiece, kKeepPiece}) db_.Prepare(command);
    for (const Piece& piece : pieces) {
      for (const Statement& statement : piece.statements) db_.Prepare(*statement.sql);
    }
  }
  db_.EndPart();
}

// A piece that fails skips its last two statements, so the next one's first undoes it.
absl::StatusOr<Sifter::Round> Sifter::Send(absl::Span<const Piece> pieces,
                                           absl::Span<const std::string> first) {
  BeginRound(first, pieces);
  for (const Piece& piece : pieces) {
    db_.Queue(kUndoPiece);
    for (const Statement& statement : piece.statements)
      QueueStatement(statement, rows_.cells(), db_);
    if (!notes_[piece.rows[0]->index].is_idle) {
      db_.Queue(kKeepPiece);
      db_.Queue(kBeginPiece);
    }
    db_.EndPart();
  }
  Round round;
  size_t parts = 0;
  RETURN_IF_ERROR(db_.FlushParts([&](const postgres::Connection::Part& part) {
    return parts++ == 0 ? part.status : TakeAnswer(pieces[parts - 2], part, round);
  }));
  RETURN_IF_ERROR(
      NameRefusedValues(db_, kUndoPiece, absl::MakeSpan(round.refusals), rows_.cells()));
  return round;
}

absl::Status Sifter::TakeAnswer(const Piece& piece, const postgres::Connection::Part& part,
                                Round& round) {
  if (!part.status.ok()) {
    if (!IsBadData(part.status)) return part.status;
    for (const Row* row : piece.rows)
      notes_[row->index].piece_size = SmallerPiece(piece.rows.size());
    if (piece.rows.size() > 1) return absl::OkStatus();
    Note& note = notes_[piece.rows[0]->index];
    note.is_sent = note.has_failed = true;
    round.refusals.push_back({piece.rows[0], part.error, std::string(part.status.message())});
    return absl::OkStatus();
  }
  const bool is_kept = !notes_[piece.rows[0]->index].is_idle;
  for (const Row* row : piece.rows) {
    // Should it go again, it needs no piece of its own.
    notes_[row->index] = {.piece_size = kAnyPiece, .is_sent = is_kept, .is_applied = is_kept};
  }
  for (const Row* row :
       FindIdleRows(piece.statements, absl::MakeConstSpan(part.results).subspan(1))) {
    const bool may_leave_trace = row->may_leave_trace();
    notes_[row->index] = {
        .piece_size = 1, .is_sent = true, .has_failed = true, .is_idle = may_leave_trace};
    round.has_left_trace |= is_kept && may_leave_trace;
    round.refusals.push_back({row, {}, row->shape->no_rows_reason});
  }
  return absl::OkStatus();
}

// Returns nothing if what is applied and rejected so far is as it would be one by one. Otherwise it
// returns where the next attempt should end.
std::optional<size_t> Sifter::FindDisorder(size_t begin, size_t end) {
  LeftOut left_out(rows_.cells());
  size_t first_new_write = end;
  for (size_t i = begin; i < end; ++i) {
    const Note& note = notes_[i];
    if (note.is_applied && (i >= verdicts_.size() || !verdicts_.is_write(i)))
      return std::min(i, first_new_write);
    if (note.is_sent) {
      if (left_out.MayAffect(rows_[i])) return first_new_write;
    } else if (const Row* row = rows_.WriteAt(i)) {
      left_out.Add(*row);
      const std::optional<size_t> original = verdicts_.copy_before(i);
      if (original && *original >= begin && notes_[*original].is_sent)
        first_new_write = std::min(first_new_write, i);
    }
  }
  return std::nullopt;
}

void Sifter::NoteShare(size_t begin, size_t end) {
  const auto notes = absl::MakeConstSpan(notes_).first(end);
  const auto refused = static_cast<double>(std::ranges::count_if(notes, &Note::has_failed));
  for (size_t i = begin; i < end; ++i) {
    if (notes_[i].is_sent)
      rows_[i].target->history().refused_share = refused / static_cast<double>(end);
  }
}

}  // namespace oncesink::postgres_sink
