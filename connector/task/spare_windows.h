#pragma once

#include <atomic>

#include "absl/synchronization/mutex.h"
#include "connector/task/windows.h"

namespace oncesink {

// The windows that a worker holds for a connector while none of its tasks has their scopes. The
// tasks share them, so that whichever is given a scope finds its IDs here. It is thread-safe.
class SpareWindows {
 public:
  // Only the task that has `ledger` may call Follow.
  SpareWindows(const ConnectorConfig& config, Ledger& ledger, WindowSpace& space)
      : config_(config), ledger_(ledger), windows_(config, ledger, space) {}

  // These four may block.

  // Takes one step towards holding all of the connector's IDs. Returns whether it has them.
  absl::StatusOr<bool> Follow(absl::Span<const Topic> topics);
  // Takes all the windows of a task that has lost its scopes.
  void TakeFrom(Windows& own);
  // Gives a task those of its new scopes that are here.
  void GiveTo(Windows& own, const Assignment& assignment);
  void Forget(absl::Span<const Topic> topics);

  // The rest never blocks for long.

  // A task calls this whenever it takes up an assignment.
  void OnAssignment(bool had_scopes, bool has_scopes, absl::Duration now);
  bool is_followed_through(const Ledger& ledger) const { return &ledger == &ledger_; }
  // Returns whether the worker has no scope, and can tell which it would take over.
  bool is_worth_following() const;
  bool is_due_to_forget(absl::Duration now) const;
  WindowStatus status() const;

 private:
  void Publish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(in_use_);

  const ConnectorConfig& config_;
  Ledger& ledger_;
  std::atomic<int> owners_ = 0;  // So many of the worker's tasks have scopes.

  absl::Mutex in_use_ ABSL_ACQUIRED_BEFORE(mutex_);
  Windows windows_ ABSL_GUARDED_BY(in_use_);

  mutable absl::Mutex mutex_;
  WindowStatus status_ ABSL_GUARDED_BY(mutex_);
  bool is_empty_ ABSL_GUARDED_BY(mutex_) = true;
  absl::Duration assigned_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace oncesink
