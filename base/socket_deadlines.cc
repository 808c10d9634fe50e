#include "base/socket_deadlines.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "absl/time/clock.h"

namespace oncesink {

// The library may close its socket at any time, and the number may then be another's. A duplicate
// stays ours.
SocketDeadlines::Timer::Timer(SocketDeadlines& all, int socket) : all_(all) {
  const absl::MutexLock lock(all_.mutex_);
  entry_ = all_.entries_.insert(all_.entries_.end(), {fcntl(socket, F_DUPFD_CLOEXEC, 0)});
}

SocketDeadlines::Timer::~Timer() {
  const absl::MutexLock lock(all_.mutex_);
  close(entry_->socket);
  all_.entries_.erase(entry_);
}

void SocketDeadlines::Timer::Set(absl::Duration from_now) {
  const absl::MutexLock lock(all_.mutex_);
  entry_->deadline = absl::Now() + from_now;
  all_.has_news_ |= entry_->deadline < all_.wake_at_;
}

bool SocketDeadlines::Timer::has_passed() const {
  const absl::MutexLock lock(all_.mutex_);
  return entry_->has_passed;
}

SocketDeadlines::SocketDeadlines() : thread_([this] { Watch(); }) {}

SocketDeadlines::~SocketDeadlines() {
  const absl::MutexLock lock(mutex_);
  is_closing_ = has_news_ = true;
}

void SocketDeadlines::Watch() {
  const absl::MutexLock lock(mutex_);
  while (!is_closing_) {
    has_news_ = false;
    wake_at_ = absl::InfiniteFuture();
    for (Entry& entry : entries_) {
      if (entry.has_passed) continue;
      entry.has_passed = entry.deadline <= absl::Now();
      if (entry.has_passed) {
        shutdown(entry.socket, SHUT_RDWR);
      } else {
        wake_at_ = std::min(wake_at_, entry.deadline);
      }
    }
    mutex_.AwaitWithDeadline(absl::Condition(&has_news_), wake_at_);
  }
}

}  // namespace oncesink
