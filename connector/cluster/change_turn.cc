#include "connector/cluster/change_turn.h"

#include "absl/cleanup/cleanup.h"

namespace oncesink::cluster {
namespace {

// It is well below the time after which a silent worker's wish for a turn no longer counts.
constexpr absl::Duration kPatienceForTurn = absl::Seconds(10);
constexpr absl::Duration kLookAgainAfter = absl::Milliseconds(20);

absl::Status StillBusy() {
  return Unavailable("another change is still under way; nothing was changed, so try again");
}

}  // namespace

absl::Status ChangeTurn::Run(Change change) {
  const std::unique_lock lock(in_this_worker_, absl::ToChronoMilliseconds(kPatienceForTurn));
  if (!lock) return StillBusy();
  const absl::Cleanup end_turn = [this] { state_.SetWantsTurn(false); };
  ASSIGN_OR_RETURN(const absl::Time since, Await());
  ASSIGN_OR_RETURN(std::vector<Row> rows, change());
  if (absl::Now() - since > kPatienceForTurn)
    return Unavailable("this worker was held up for too long; nothing was changed, so try again");
  return state_.Post(std::move(rows));
}

absl::StatusOr<absl::Time> ChangeTurn::Await() {
  const absl::Time deadline = absl::Now() + kPatienceForTurn;
  for (bool wants_turn = true; absl::Now() < deadline;) {
    const absl::Time asked_at = absl::Now();
    state_.SetWantsTurn(wants_turn);
    RETURN_IF_ERROR(state_.Sync(kPatienceForTurn));
    const std::optional<std::string> rival = state_.FirstRival();
    if (wants_turn && !rival) return asked_at;
    // Of two that see each other, the one with the higher ID steps back.
    wants_turn = !rival || state_.id() < *rival;
    if (rival) absl::SleepFor(kLookAgainAfter);
  }
  return StillBusy();
}

}  // namespace oncesink::cluster
