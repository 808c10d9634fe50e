#include "connector/cluster/change_turn.h"

#include "absl/cleanup/cleanup.h"

namespace oncesink::cluster {
namespace {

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
  RETURN_IF_ERROR(Await());
  // The turn of a worker that seems dead lapses.
  const absl::Time since = absl::Now();
  ASSIGN_OR_RETURN(std::vector<Row> rows, change());
  if (state_.WasSilentSince(since))
    return Unavailable("this worker was out of touch for too long to store the change; try again");
  RETURN_IF_ERROR(state_.Post(std::move(rows)));
  if (!state_.WasSilentSince(since)) return absl::OkStatus();
  return ReplyLost(
      "the change was stored, but so late that it may have replaced another; check the connector");
}

absl::Status ChangeTurn::Await() {
  const absl::Time deadline = absl::Now() + kPatienceForTurn;
  for (bool wants_turn = true; absl::Now() < deadline;) {
    state_.SetWantsTurn(wants_turn);
    RETURN_IF_ERROR(state_.Sync(kPatienceForTurn));
    const std::optional<std::string> rival = state_.FirstRival();
    if (wants_turn && !rival) return absl::OkStatus();
    // Of two that see each other, the one with the higher ID steps back.
    wants_turn = !rival || state_.id() < *rival;
    if (rival) absl::SleepFor(kLookAgainAfter);
  }
  return StillBusy();
}

}  // namespace oncesink::cluster
