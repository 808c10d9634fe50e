#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "sinks/postgres/encoded_rows.h"
#include "sinks/postgres/refused_value.h"
#include "sinks/postgres/statements.h"

namespace oncesink::postgres_sink {

// Applies a stretch of rows of which the server refuses some, in a few round trips however many
// those are.
//
// It cuts the stretch into pieces, and sends them all in one round, each under a savepoint. A piece
// that fails leaves no trace, and its rows go again in smaller pieces. A row that fails alone is
// rejected.
//
// So rows may be applied after ones that follow them. If that could change the result, all is
// undone, and sent again in pieces that are cut by what has been learned.
class Sifter {
 public:
  Sifter(postgres::Connection& db, EncodedRows& rows);

  // `begin_commands` set the savepoint that `undo` goes back to. Returns up to where the rows are
  // applied or rejected, which may be before `end`. If it is `begin`, the caller must undo.
  // Its last statements stay queued.
  absl::StatusOr<size_t> Sift(size_t begin, size_t end, std::vector<std::string> begin_commands,
                              const std::string& undo);

 private:
  // What is known of a row.
  struct Note {
    uint32_t piece_size = std::numeric_limits<uint32_t>::max();  // Its piece may be this large.
    bool is_sent = false;  // It is applied or rejected, since the last undo.
    bool is_applied = false;
    bool is_suspect = false;  // It seems to have no parent.
    bool has_failed = false;  // It has done so alone.
    bool is_idle = false;  // It has changed no row, which is an error, and may have left a trace.
  };
  struct Piece {
    std::vector<const Row*> rows;
    std::vector<Statement> statements;
  };
  // What one round has shown.
  struct Round {
    std::vector<Refusal> refusals;
    bool has_left_trace = false;  // A row that is to be rejected has had an effect.
  };

  absl::Status FindOrphans(size_t begin, size_t end, std::vector<std::string>& commands);
  void BeginRound(absl::Span<const std::string> commands, absl::Span<const Piece> pieces);
  uint32_t FirstPieceSize(size_t begin, size_t end);
  size_t FindLikelyWrite(size_t begin, size_t end) const;
  std::vector<Piece> Cut(size_t begin, size_t end, bool with_suspects);
  absl::StatusOr<Round> Send(absl::Span<const Piece> pieces, absl::Span<const std::string> first);
  absl::Status TakeAnswer(const Piece& piece, const postgres::Connection::Part& part, Round& round);
  std::optional<size_t> FindDisorder(size_t begin, size_t end);
  void NoteShare(size_t begin, size_t end);

  postgres::Connection& db_;
  EncodedRows& rows_;
  Verdicts& verdicts_;
  std::vector<Note> notes_;
  size_t searched_until_ = 0;  // Orphans have been looked for up to here.
  bool order_matters_ = false;
};

}  // namespace oncesink::postgres_sink
