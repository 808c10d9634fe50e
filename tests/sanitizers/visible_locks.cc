// The thread sanitizer cannot see into the packaged Abseil, and would take all that its locks guard
// for races. These slow locks stand in for them, so that none of our code needs a suppression.

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"

// The analysis checks the users of a lock, and cannot follow the lock itself.
#pragma clang diagnostic ignored "-Wthread-safety-analysis"

namespace absl {
ABSL_NAMESPACE_BEGIN

void Mutex::lock() {
  while (mu_.exchange(1, std::memory_order_acquire) != 0) SleepFor(Microseconds(50));
}
void Mutex::unlock() { mu_.store(0, std::memory_order_release); }
void Mutex::lock_shared() { lock(); }
void Mutex::unlock_shared() { unlock(); }

bool Mutex::AwaitCommon(const Condition& cond, synchronization_internal::KernelTimeout t) {
  while (!cond.Eval()) {
    if (t.ToChronoDuration().count() <= 0) return false;
    unlock();
    SleepFor(Milliseconds(5));
    lock();
  }
  return true;
}

bool Mutex::LockWhenCommon(const Condition& cond, synchronization_internal::KernelTimeout t,
                           bool /*write*/) {
  lock();
  return AwaitCommon(cond, t);
}

Notification::~Notification() { const MutexLock lock(mutex_); }

void Notification::Notify() {
  const MutexLock lock(mutex_);
  notified_yet_.store(true, std::memory_order_release);
}

bool Notification::WaitForNotificationWithTimeout(Duration timeout) const {
  const MutexLock lock(mutex_);
  return mutex_.AwaitWithTimeout(Condition(&HasBeenNotifiedInternal, &notified_yet_), timeout);
}

void Notification::WaitForNotification() const {
  WaitForNotificationWithTimeout(InfiniteDuration());
}

ABSL_NAMESPACE_END
}  // namespace absl
