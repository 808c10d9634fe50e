#include "connector/task/standby_state.h"

#include <algorithm>

#include "base/backoff.h"

namespace oncesink {
namespace {

// This is long enough for a rebalance, which often gives the same scopes back.
constexpr absl::Duration kKeepWindowsFor = absl::Seconds(60);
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

StandbyState::StandbyState(TaskContext& task, bool is_joining)
    : task_(task), is_joining_(is_joining), forget_at_(task.io.clock.Steady() + kKeepWindowsFor) {}

std::optional<SinkCall> StandbyState::NextCall() {
  const ScopeKind kind = task_.config.dedup.sharing();
  const absl::Duration now = task_.io.clock.Steady();
  // With scope partition there is no telling what it will get, and a second task would only double
  // the windows of the first.
  if (kind == ScopeKind::kPartition || task_.config.task_loops() > 1) {
    const WindowStatus& held = task_.window_status;
    if (now < forget_at_ || held.bytes + held.disk_bytes == 0) return std::nullopt;
    return Follow([this] {
      task_.windows.Forget();
      return absl::OkStatus();
    });
  }
  if (is_joining_ || now < task_.follow_at || !task_.poller.problem().empty()) return std::nullopt;
  if (is_loading_) return Follow([this] { return task_.windows.Load(); });
  return Follow([this, kind, metadata = task_.poller.latest()] -> absl::Status {
    ASSIGN_OR_RETURN(const std::optional<LedgerState> state,
                     task_.io.lanes.front().sink.ledger().Read());
    return task_.windows.Adopt(AllScopes(kind, metadata->topics, state), Windows::Role::kStandby);
  });
}

SinkCall StandbyState::Follow(absl::AnyInvocable<absl::Status()> run) {
  return {std::move(run), [this, began = task_.io.clock.Steady()](const absl::Status& status) {
            OnFollowed(status, task_.io.clock.Steady() - began);
            return NextState::kSame;
          }};
}

// A standby that cannot follow can still take over, only slowly.
void StandbyState::OnFollowed(const absl::Status& status, absl::Duration took) {
  if (!is_loading_) listed_in_ = took;
  is_loading_ = status.ok() && !task_.windows.is_loaded();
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
