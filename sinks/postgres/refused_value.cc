#include "sinks/postgres/refused_value.h"

#include <map>
#include <vector>

namespace oncesink::postgres_sink {
namespace {

constexpr size_t kMostPartsTried = 100;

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

// The values of one refused row that have not been tried yet.
struct Trial {
  Refusal* refusal;
  std::vector<Candidate> left;
};

// Returns whether there is more to try.
bool TakeAnswer(const postgres::Connection::Part& part, Trial& trial) {
  if (part.status.ok()) return false;
  Refusal& refusal = *trial.refusal;
  if (part.error.sqlstate == refusal.error.sqlstate &&
      part.error.message == refusal.error.message) {
    refusal.reason =
        absl::StrCat(trial.left[part.error.statement - 1].destination->label, ": ", refusal.reason);
    return false;
  }
  trial.left.erase(trial.left.begin(),
                   trial.left.begin() + static_cast<ptrdiff_t>(part.error.statement));
  return !trial.left.empty();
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

absl::Status NameRefusedValues(postgres::Connection& db, const std::string& undo,
                               absl::Span<Refusal> refusals, const Cells& cells) {
  std::map<const Target*, std::vector<Destination>> destinations;
  std::vector<Trial> trials;
  for (Refusal& refusal : refusals) {
    // A table's constraint is named in the error, and is no matter of one value's type.
    if (refusal.error.sqlstate.empty() || !refusal.error.table.empty()) continue;
    Trial& trial = trials.emplace_back(&refusal);
    const auto add = [&](const Row& row) {
      const auto [own, is_new] = destinations.try_emplace(row.target);
      if (is_new) own->second = row.target->Destinations();
      trial.left.append_range(CandidatesOf(own->second, cells.Of(row), cells));
    };
    add(*refusal.row);
    std::ranges::for_each(refusal.row->parts.subspan(0, kMostPartsTried), add);
  }
  while (!trials.empty()) {
    for (const Trial& trial : trials) {
      db.Queue(undo);
      for (const Candidate& candidate : trial.left) QueueTrial(db, candidate);
      db.EndPart();
    }
    std::vector<Trial> unsettled;
    auto trial = trials.begin();
    RETURN_IF_ERROR(db.FlushParts([&](const postgres::Connection::Part& part) {
      if (!part.status.ok() && part.error.statement == 0) return Unavailable(part.status.message());
      if (TakeAnswer(part, *trial)) unsettled.push_back(std::move(*trial));
      ++trial;
      return absl::OkStatus();
    }));
    trials = std::move(unsettled);
  }
  return absl::OkStatus();
}

}  // namespace oncesink::postgres_sink
