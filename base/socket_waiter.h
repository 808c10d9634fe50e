#pragma once

#include "absl/time/time.h"
#include "base/status.h"

namespace oncesink {

// Waits for a socket, for a bounded time, in a way that another thread can cut short.
class SocketWaiter {
 public:
  SocketWaiter();
  SocketWaiter(const SocketWaiter&) = delete;
  SocketWaiter& operator=(const SocketWaiter&) = delete;
  ~SocketWaiter();

  // Returns once the socket can be read or, with `writing`, written. Unavailable otherwise.
  absl::Status Wait(int socket, bool writing, absl::Duration timeout) const;

  // Fails the current wait and every later one. It is thread-safe.
  void Interrupt() const;

 private:
  int interrupted_;
};

}  // namespace oncesink
