#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/socket_waiter.h"
#include "base/status.h"
#include "clients/redis/commands.h"
#include "clients/redis/settings.h"
#include "clients/redis/stream.h"

struct redisContext;

namespace oncesink::redis {

// What Redis has answered to one command.
struct Reply {
  bool is_nil = false;
  std::string text;  // Empty unless it is a string or a status.
  int64_t number = 0;
  std::vector<Reply> items;
};

absl::Status ClusterIsRefused();

// One connection, made when first needed and again after any failure. Every wait is bounded. One
// thread at a time uses it, but any may call Interrupt.
class Connection {
 public:
  explicit Connection(Settings settings);

  void Queue(Command command);
  // Sends what is queued. Fails if any reply is an error. With `writes`, a connection that breaks
  // once it is open gives ReplyLost.
  absl::StatusOr<std::vector<Reply>> Flush(bool writes = false);
  // Queues, flushes, and returns this command's reply.
  absl::StatusOr<Reply> Run(Command command, bool writes = false);

  // Ends any WATCH or MULTI with it.
  void Close();
  // Returns the shortest time in which the server has answered since it was last connected.
  absl::Duration round_trip() const { return round_trip_; }
  absl::Duration timeout() const { return settings_.timeout; }
  // Fails the current wait and every later one.
  void Interrupt() { waiter_.Interrupt(); }

 private:
  absl::Status Open();
  // Fails only if the connection does. The first error reply goes to `refusal`.
  absl::StatusOr<std::vector<Reply>> Exchange(std::string_view request, size_t count,
                                              absl::Status& refusal);

  const Settings settings_;
  SocketWaiter waiter_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
  std::optional<Stream> stream_;
  std::string request_;
  size_t queued_ = 0;
  SystemClock clock_;
  absl::Duration round_trip_ = absl::InfiniteDuration();
};

}  // namespace oncesink::redis
