#include "connector/task/spare_windows.h"

#include <algorithm>

#include "connector/task/unread.h"

namespace oncesink {
namespace {

// This is long enough for a rebalance, which often gives the same scopes back.
constexpr absl::Duration kKeepWindowsFor = absl::Seconds(60);

}  // namespace

absl::StatusOr<bool> SpareWindows::Follow(absl::Span<const Topic> topics) {
  const absl::MutexLock lock(in_use_);
  const auto step = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(in_use_) -> absl::Status {
    if (windows_.is_loading()) return windows_.Load();
    ASSIGN_OR_RETURN(const std::optional<LedgerState> state, ledger_.Read());
    return windows_.Adopt(AllScopes(config_.dedup.sharing(), topics, state),
                          Windows::Role::kStandby);
  };
  const absl::Status status = step();
  Publish();
  RETURN_IF_ERROR(status);
  return windows_.is_loaded();
}

void SpareWindows::TakeFrom(Windows& own) {
  const absl::MutexLock lock(in_use_);
  windows_.TakeFrom(own, [](std::string_view /*scope*/) { return true; });
  Publish();
}

void SpareWindows::GiveTo(Windows& own, const Assignment& assignment) {
  const absl::MutexLock lock(in_use_);
  own.TakeFrom(windows_, [&](std::string_view scope) {
    return !own.HasLoaded(scope) &&
           std::ranges::contains(assignment.scopes, scope, &Assignment::Scope::name);
  });
  Publish();
}

void SpareWindows::Forget(absl::Span<const Topic> topics) {
  const absl::MutexLock lock(in_use_);
  windows_.KeepOnly({.topics = {topics.begin(), topics.end()}});
  Publish();
}

void SpareWindows::Publish() {
  const absl::MutexLock lock(mutex_);
  status_ = windows_.status();
  is_empty_ = windows_.empty();
}

void SpareWindows::OnAssignment(bool had_scopes, bool has_scopes, absl::Duration now) {
  const absl::MutexLock lock(mutex_);
  assigned_at_ = now;
  owners_ += int{has_scopes} - int{had_scopes};
}

bool SpareWindows::is_worth_following() const {
  return config_.dedup.sharing() != ScopeKind::kPartition && owners_ == 0;
}

bool SpareWindows::is_due_to_forget(absl::Duration now) const {
  const absl::MutexLock lock(mutex_);
  if (is_empty_ || is_worth_following()) return false;
  // With several tasks, another may be about to hear that it has one of these scopes.
  const bool is_settled = config_.task_loops() == 1 && owners_ > 0;
  return is_settled || now >= assigned_at_ + kKeepWindowsFor;
}

WindowStatus SpareWindows::status() const {
  const absl::MutexLock lock(mutex_);
  return status_;
}

}  // namespace oncesink
