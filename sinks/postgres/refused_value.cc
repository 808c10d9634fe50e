#include "sinks/postgres/refused_value.h"

#include <vector>

namespace oncesink::postgres_sink {
namespace {

struct Candidate {
  const Destination* destination;
  std::optional<std::string_view> bytes;
};

std::vector<Candidate> CandidatesOf(absl::Span<const Destination> destinations,
                                    absl::Span<const Cells::Cell> row, const Cells& cells) {
  std::vector<Candidate> candidates;
  std::vector<bool> present(destinations.size());
  for (const Cells::Cell& cell : row) {
    present.at(cell.column) = true;
    candidates.push_back({&destinations[cell.column], cells.Bytes(cell)});
  }
  // A domain may refuse the NULL that an absent field leaves.
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (!present[i] && destinations[i].absent_is_null && destinations[i].type->is_domain)
      candidates.push_back({&destinations[i], std::nullopt});
  }
  return candidates;
}

// array_in reads its element as a column of that type would. A cast would cut what is too long,
// and would need a right on the type's schema.
void QueueTrial(postgres::Connection& db, const Candidate& candidate) {
  const Destination& to = *candidate.destination;
  db.Queue(absl::StrCat("SELECT array_in(ARRAY[$1::", to.binary ? to.type->name : "text",
                        "::text]::text::cstring, $2, $3) IS NULL"),
           {{std::optional<std::string>(candidate.bytes), to.binary},
            postgres::IntParam(to.type->declared_oid),
            postgres::IntParam(to.type->modifier)});
}

}  // namespace

absl::StatusOr<std::optional<std::string>> FindRefusedValue(postgres::Connection& db,
                                                            const std::string& undo, const Row& row,
                                                            const Cells& cells) {
  const postgres::ServerError refusal = db.last_error();
  // A table's constraint is named in the error, and is no matter of one value's type.
  if (refusal.sqlstate.empty() || !refusal.table.empty()) return std::nullopt;

  const std::vector<Destination> destinations = row.target->Destinations();
  const std::vector<Candidate> candidates = CandidatesOf(destinations, cells.Of(row), cells);
  for (absl::Span<const Candidate> left = candidates; !left.empty();) {
    db.Queue(undo);
    for (const Candidate& candidate : left) QueueTrial(db, candidate);
    const absl::Status status = db.Flush().status();
    if (status.ok()) break;
    const postgres::ServerError& error = db.last_error();
    if (!db.in_transaction() || error.statement == 0) return Unavailable(status.message());
    if (error.sqlstate == refusal.sqlstate && error.message == refusal.message)
      return left[error.statement - 1].destination->label;
    left.remove_prefix(error.statement);
  }
  return std::nullopt;
}

}  // namespace oncesink::postgres_sink
