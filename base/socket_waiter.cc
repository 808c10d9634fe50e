#include "base/socket_waiter.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <limits>

#include "absl/log/check.h"

namespace oncesink {

SocketWaiter::SocketWaiter() : interrupted_(eventfd(0, EFD_CLOEXEC)) { PCHECK(interrupted_ >= 0); }

SocketWaiter::~SocketWaiter() { close(interrupted_); }

absl::Status SocketWaiter::Wait(int socket, bool writing, absl::Duration timeout) const {
  std::array<pollfd, 2> watched = {{
      {.fd = socket, .events = static_cast<short>(writing ? POLLIN | POLLOUT : POLLIN)},
      {.fd = interrupted_, .events = POLLIN},
  }};
  const auto milliseconds = static_cast<int>(
      std::min<int64_t>(absl::ToInt64Milliseconds(timeout), std::numeric_limits<int>::max()));
  int ready = 0;
  do {
    ready = poll(watched.data(), watched.size(), milliseconds);
  } while (ready < 0 && errno == EINTR);
  if (watched[1].revents != 0) return Unavailable("the worker is stopping");
  if (ready <= 0) return Unavailable("no answer for ", absl::FormatDuration(timeout));
  return absl::OkStatus();
}

void SocketWaiter::Interrupt() const { eventfd_write(interrupted_, 1); }

}  // namespace oncesink
