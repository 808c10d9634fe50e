#pragma once

#include <list>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace oncesink {

// Bounds the waits of a library that has no deadlines: it shuts a socket down once its time is up,
// which fails whatever call is waiting on it. It is thread-safe.
class SocketDeadlines {
  struct Entry {
    int socket = -1;
    absl::Time deadline = absl::InfiniteFuture();
    bool has_passed = false;
  };

 public:
  // One socket's deadline. At first it has none.
  class Timer {
   public:
    Timer(SocketDeadlines& all, int socket);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer();

    void Set(absl::Duration from_now);
    void Clear() { Set(absl::InfiniteDuration()); }
    bool has_passed() const;

   private:
    SocketDeadlines& all_;
    std::list<Entry>::iterator entry_;
  };

  SocketDeadlines();
  ~SocketDeadlines();

 private:
  void Watch();

  absl::Mutex mutex_;
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  absl::Time wake_at_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();
  bool has_news_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace oncesink
