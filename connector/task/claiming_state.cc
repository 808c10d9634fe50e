#include "connector/task/claiming_state.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_join.h"

namespace oncesink {
namespace {

constexpr int kMostListingsAhead = 4;
// What fails so often may need the old owner to be fenced.
constexpr int kMostFailedPreloads = 3;

std::string ShortList(absl::Span<const std::string> names) {
  constexpr size_t kMostNamed = 8;
  const auto named = names.subspan(0, kMostNamed);
  const size_t others = names.size() - named.size();
  return absl::StrCat(absl::StrJoin(named, ", "),
                      others > 0 ? absl::StrCat(" and ", others, " more") : "");
}

std::string NamesOfScopes(const Assignment& assignment) {
  return ShortList(assignment.scopes | std::views::transform(&Assignment::Scope::name) |
                   std::ranges::to<std::vector>());
}

}  // namespace

std::optional<SinkCall> ClaimingState::NextCall() {
  if (phase_ != Phase::kGatherSpares && phase_ != Phase::kLoad && !task_.outage.may_retry())
    return std::nullopt;
  switch (phase_) {
    case Phase::kGatherSpares:
      return GatherSpares();
    case Phase::kListAhead:
      return ListAhead();
    case Phase::kLoadAhead:
      return LoadAhead();
    case Phase::kFindTaken:
      return task_.membership.is_handing_over() ? FindTaken() : Claim();
    case Phase::kClaim:
      return Claim();
    case Phase::kLoad:
      return SinkCall{[this] { return task_.windows.Load(); },
                      [this](const absl::Status& status) { return OnLoaded(status); }};
  }
  std::unreachable();
}

SinkCall ClaimingState::GatherSpares() {
  auto run = [this, assignment = task_.membership.assignment()] {
    task_.io.spare_windows.GiveTo(task_.windows, assignment);
    return absl::OkStatus();
  };
  return {std::move(run), [this](const absl::Status& /*status*/) {
            const bool preloads = task_.config.preloads_ids() && !task_.progress.has_claimed &&
                                  task_.progress.failed_preloads < kMostFailedPreloads;
            phase_ = preloads && LacksWholeScopes() ? Phase::kListAhead : Phase::kFindTaken;
            return NextState::kSame;
          }};
}

bool ClaimingState::LacksWholeScopes() const {
  return !std::ranges::all_of(task_.membership.assignment().scopes, [&](const auto& scope) {
    return task_.windows.HasLoaded(scope.name);
  });
}

SinkCall ClaimingState::ListAhead() {
  ++listings_;
  loads_before_listing_ = loads_ahead_;
  auto run = [this, assignment = task_.membership.assignment()] -> absl::Status {
    ASSIGN_OR_RETURN(has_listed_, task_.committer.ListAhead(assignment));
    return absl::OkStatus();
  };
  return {std::move(run), [this](const absl::Status& status) {
            if (!status.ok()) return OnPreloadFailure(status);
            phase_ =
                has_listed_ && task_.windows.is_loading() ? Phase::kLoadAhead : Phase::kFindTaken;
            return NextState::kSame;
          }};
}

SinkCall ClaimingState::LoadAhead() {
  ++loads_ahead_;
  const auto then = [this](const absl::Status& status) {
    if (!status.ok()) return OnPreloadFailure(status);
    if (task_.windows.is_loading()) return NextState::kSame;
    // During a long load the old owner has stored much more.
    const bool was_long = loads_ahead_ > loads_before_listing_ + 1;
    phase_ = was_long && listings_ < kMostListingsAhead ? Phase::kListAhead : Phase::kFindTaken;
    return NextState::kSame;
  };
  return {[this] { return task_.windows.Load(); }, then};
}

NextState ClaimingState::OnPreloadFailure(const absl::Status& cause) {
  ++task_.progress.failed_preloads;
  return task_.OnFailure(cause);
}

SinkCall ClaimingState::FindTaken() {
  auto run = [this, assignment = task_.membership.assignment()] -> absl::Status {
    ASSIGN_OR_RETURN(taken_, task_.committer.FindTaken(assignment));
    return absl::OkStatus();
  };
  return {std::move(run), [this](const absl::Status& status) {
            if (!status.ok()) return task_.OnFailure(status);
            if (const absl::Status dropped = task_.membership.DropHandedOver(taken_);
                !dropped.ok()) {
              task_.Rejoin(dropped);
            } else if (!taken_.empty()) {
              task_.log.Info("handed over ", ShortList(taken_));
            }
            phase_ = Phase::kClaim;
            return NextState::kSame;
          }};
}

SinkCall ClaimingState::Claim() {
  // A scope that is being handed over must not be taken back from its new owner.
  auto run = [this, assignment = task_.membership.assignment(),
              renew = task_.progress.has_claimed || task_.membership.is_handing_over()] {
    return task_.committer.Claim(assignment, renew);
  };
  return {std::move(run), [this](const absl::Status& status) { return OnClaimed(status); }};
}

NextState ClaimingState::OnClaimed(const absl::Status& status) {
  if (task_.membership.WatchUnread(task_.committer.unread_topics())) return NextState::kSame;
  if (!status.ok()) return task_.OnFailure(status);
  task_.has_ever_claimed = true;
  task_.progress.has_claimed = true;
  LagMeter& lag = task_.progress.lag;
  lag.OnPositions(task_.committer.lease().positions, task_.io.clock.Wall());
  lag.OnEnds(task_.poller.latest()->log.ends, task_.io.clock.Wall());
  phase_ = Phase::kLoad;
  return OnLoaded(status);
}

NextState ClaimingState::OnLoaded(const absl::Status& status) {
  if (!status.ok()) return task_.OnFailure(status);
  if (!task_.windows.is_loaded() || task_.membership.has_changed()) return NextState::kSame;
  task_.membership.OnClaimed();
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
