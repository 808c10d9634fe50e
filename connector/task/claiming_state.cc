#include "connector/task/claiming_state.h"

#include "absl/strings/str_join.h"

namespace oncesink {
namespace {

std::string NamesOfScopes(const Assignment& assignment) {
  constexpr size_t kMostNamed = 8;
  const auto named = absl::MakeConstSpan(assignment.scopes).subspan(0, kMostNamed);
  const size_t others = assignment.scopes.size() - named.size();
  return absl::StrCat(
      absl::StrJoin(named, ", ", [](std::string* out, const auto& scope) { *out += scope.name; }),
      others > 0 ? absl::StrCat(" and ", others, " more") : "");
}

}  // namespace

std::optional<SinkCall> ClaimingState::NextCall() {
  if (is_loading_) {
    return SinkCall{[this] { return task_.windows.Load(); },
                    [this](const absl::Status& status) { return OnLoaded(status); }};
  }
  if (!task_.outage.may_retry()) return std::nullopt;
  auto claim = [this, assignment = task_.membership.assignment(),
                renew = task_.progress.has_claimed] {
    return task_.committer.Claim(assignment, renew);
  };
  return SinkCall{std::move(claim),
                  [this](const absl::Status& status) { return OnClaimed(status); }};
}

NextState ClaimingState::OnClaimed(const absl::Status& status) {
  if (task_.membership.WatchUnread(task_.committer.unread_topics())) return NextState::kSame;
  if (!status.ok()) return task_.OnFailure(status);
  task_.has_ever_claimed = true;
  task_.progress.has_claimed = true;
  LagMeter& lag = task_.progress.lag;
  lag.OnPositions(task_.committer.lease().positions, task_.io.clock.Wall());
  lag.OnEnds(task_.poller.latest()->log.ends, task_.io.clock.Wall());
  is_loading_ = true;
  return OnLoaded(status);
}

NextState ClaimingState::OnLoaded(const absl::Status& status) {
  if (!status.ok()) return task_.OnFailure(status);
  if (!task_.windows.is_loaded() || task_.membership.has_changed()) return NextState::kSame;
  StartReading();
  return NextState::kRunning;
}

void ClaimingState::StartReading() {
  AssignmentProgress& progress = task_.progress;
  const std::vector<Position>& positions = task_.committer.lease().positions;
  if (!progress.reading_from) {
    const absl::Duration took =
        absl::Ceil(task_.io.clock.Steady() - progress.given_at, absl::Milliseconds(1));
    task_.log.Info("reading ", NamesOfScopes(task_.membership.assignment()), "; taking over took ",
                   absl::FormatDuration(took));
  }
  // What is buffered is still right if the ledger stands where we last saw it.
  if (progress.reading_from == positions && task_.intake.failure().ok() &&
      task_.intake.lanes_in_use() == task_.committer.lanes_in_use())
    return;
  progress.reading_from = positions;
  task_.intake.set_lanes_in_use(task_.committer.lanes_in_use());
  if (task_.committer.has_replays()) {
    progress.replayed = Counts();
    task_.intake.Start(positions, Intake::Reach::kOnlyUnfinished);
  } else {
    progress.replayed.reset();
    task_.intake.Start(positions);
  }
}

}  // namespace oncesink
