#pragma once

#include <memory>
#include <string_view>

#include "absl/types/span.h"
#include "base/socket_waiter.h"
#include "base/status.h"
#include "clients/redis/settings.h"

struct ssl_st;

namespace oncesink::redis {

// A connected socket that never blocks, with TLS on top if asked for. hiredis's own TLS is not
// packaged everywhere, and does not check the host name.
class Stream {
 public:
  // Does not own the socket.
  explicit Stream(int socket);

  absl::Status StartTls(const std::string& host, const TlsFiles& files, const SocketWaiter& waiter,
                        absl::Duration timeout);

  // Both return how many bytes moved, which is 0 if the socket is not ready.
  absl::StatusOr<size_t> Read(absl::Span<char> into);
  absl::StatusOr<size_t> Write(std::string_view bytes);

  int socket() const { return socket_; }

 private:
  absl::StatusOr<size_t> TlsResult(int result);

  int socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace oncesink::redis
