#pragma once

#include <functional>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "connector/task/executor.h"

namespace oncesink {

// Lets a thread sleep until there is news. News that comes first is not lost. It is thread-safe.
class Wakeup {
 public:
  void Signal() {
    const absl::MutexLock lock(mutex_);
    is_signalled_ = true;
  }

  void Wait(absl::Duration timeout) {
    const absl::MutexLock lock(mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&is_signalled_), timeout);
    is_signalled_ = false;
  }

 private:
  absl::Mutex mutex_;
  bool is_signalled_ ABSL_GUARDED_BY(mutex_) = false;
};

// A thread for one Job. It signals `done` after each piece of work.
class ThreadExecutor final : public Executor {
 public:
  explicit ThreadExecutor(Wakeup& done) : done_(done), thread_([this] { Serve(); }) {}
  ~ThreadExecutor() override { Join(); }

  void Run(absl::AnyInvocable<void()> work) override {
    const absl::MutexLock lock(mutex_);
    CHECK(next_ == nullptr);
    next_ = std::move(work);
  }

  // Waits for the work under way, and drops any that has not begun.
  void Join() {
    {
      const absl::MutexLock lock(mutex_);
      closing_ = true;
    }
    if (thread_.joinable()) thread_.join();
  }

 private:
  bool HasNews() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return closing_ || next_ != nullptr; }

  absl::AnyInvocable<void()> Next() {
    const absl::MutexLock lock(mutex_, absl::Condition(this, &ThreadExecutor::HasNews));
    return closing_ ? nullptr : std::exchange(next_, nullptr);
  }

  void Serve() {
    while (absl::AnyInvocable<void()> work = Next()) {
      work();
      done_.Signal();
    }
  }

  Wakeup& done_;
  absl::Mutex mutex_;
  absl::AnyInvocable<void()> next_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace oncesink
