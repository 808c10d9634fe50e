#pragma once

#include <functional>
#include <thread>

#include "absl/synchronization/notification.h"

namespace oncesink::api {

// Calls `interrupt`, on a thread of its own, unless it is stopped in time.
class Watchdog {
 public:
  Watchdog(absl::Duration patience, std::function<void()> interrupt)
      : thread_([this, patience, interrupt = std::move(interrupt)] {
          has_struck_ = !done_.WaitForNotificationWithTimeout(patience);
          if (has_struck_) interrupt();
        }) {}
  ~Watchdog() { Stop(); }

  // Returns whether it was too late.
  bool Stop() {
    if (!thread_.joinable()) return has_struck_;
    done_.Notify();
    thread_.join();
    return has_struck_;
  }

 private:
  absl::Notification done_;
  bool has_struck_ = false;
  std::jthread thread_;
};

}  // namespace oncesink::api
