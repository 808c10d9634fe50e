#pragma once

#include <functional>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "connector/task/executor.h"

namespace oncesink {

// Lets a thread sleep until there is news. News that comes first is not lost. Thread-safe.
class Doorbell {
 public:
  void Ring() {
    const absl::MutexLock lock(mutex_);
    rung_ = true;
  }

  void Wait(absl::Duration timeout) {
    const absl::MutexLock lock(mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&rung_), timeout);
    rung_ = false;
  }

 private:
  absl::Mutex mutex_;
  bool rung_ = false;
};

// A thread for one Job. It rings `done` after each piece of work.
class ThreadExecutor final : public Executor {
 public:
  explicit ThreadExecutor(Doorbell& done) : done_(done), thread_([this] { Serve(); }) {}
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
  bool HasNews() const { return closing_ || next_ != nullptr; }

  absl::AnyInvocable<void()> Next() {
    const absl::MutexLock lock(mutex_, absl::Condition(this, &ThreadExecutor::HasNews));
    return closing_ ? nullptr : std::exchange(next_, nullptr);
  }

  void Serve() {
    while (absl::AnyInvocable<void()> work = Next()) {
      work();
      done_.Ring();
    }
  }

  Doorbell& done_;
  absl::Mutex mutex_;
  absl::AnyInvocable<void()> next_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace oncesink
