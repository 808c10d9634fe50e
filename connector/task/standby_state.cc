#include "connector/task/standby_state.h"

#include <algorithm>

#include "base/backoff.h"

namespace oncesink {
namespace {

constexpr absl::Duration kFollowInterval = absl::Seconds(2);
// Meanwhile every owner is a standby, and should not load the others' scopes.
constexpr absl::Duration kRebalanceTakes = absl::Seconds(15);
constexpr int kRestPerFollowing = 10;  // A long list of chunks is asked for less often.
constexpr int kQuietFailuresToFollow = 2;

}  // namespace

void StandbyState::PutOffFollowing(TaskContext& task) {
  const absl::Duration wait = task.progress.has_claimed ? kRebalanceTakes : kFollowInterval;
  task.follow_at = std::max(task.follow_at, task.io.clock.Steady() + wait);
}

std::optional<SinkCall> StandbyState::NextCall() {
  if (!task_.windows.empty()) return GiveUpWindows();
  const SpareWindows& spare = task_.io.spare_windows;
  const bool follows = spare.is_followed_through(task_.io.lanes.front().sink.ledger()) &&
                       spare.is_worth_following() && !is_joining_;
  if (!follows || task_.io.clock.Steady() < task_.follow_at || !task_.poller.problem().empty())
    return std::nullopt;
  return Follow();
}

SinkCall StandbyState::GiveUpWindows() {
  const auto run = [this] {
    task_.io.spare_windows.TakeFrom(task_.windows);
    return absl::OkStatus();
  };
  return {run, [](const absl::Status& /*status*/) { return NextState::kSame; }};
}

SinkCall StandbyState::Follow() {
  auto run = [this, metadata = task_.poller.latest()] -> absl::Status {
    ASSIGN_OR_RETURN(is_whole_, task_.io.spare_windows.Follow(metadata->topics));
    return absl::OkStatus();
  };
  return {std::move(run), [this, began = task_.io.clock.Steady()](const absl::Status& status) {
            OnFollowed(status, task_.io.clock.Steady() - began);
            return NextState::kSame;
          }};
}

// A standby that cannot follow can still take over, only slowly.
void StandbyState::OnFollowed(const absl::Status& status, absl::Duration took) {
  if (!is_loading_) listed_in_ = took;
  is_loading_ = status.ok() && !is_whole_;
  if (is_loading_) return;
  failures_ = status.ok() ? 0 : failures_ + 1;
  // At a first start, the ledger may be missing for a while.
  if (failures_ > kQuietFailuresToFollow)
    task_.log.Warning("cannot keep the IDs ready for a takeover: ", task_.config.Explain(status));
  task_.follow_at =
      task_.io.clock.Steady() + std::max({kFollowInterval, listed_in_ * kRestPerFollowing,
                                          Backoff(failures_, absl::Minutes(5), task_.seed)});
}

}  // namespace oncesink
