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
  bool is_error = false;
  std::string text;  // Empty unless it is a string, a status or an error.
  int64_t number = 0;
  std::vector<Reply> items;
};

absl::Status ClusterIsRefused();
// Says whether waiting may help against an error that Redis has sent.
absl::Status StatusOfError(std::string_view error);

class Sentinels;

// One connection, made when first needed and again after any failure. Every wait is bounded. One
// thread at a time uses it, but any may call Interrupt.
class Connection {
 public:
  // It goes to the URL's host, or to whichever server the Sentinels name. If they name another, the
  // next call fails.
  explicit Connection(Settings settings);
  // It goes to this server, with the login of the settings.
  Connection(Settings settings, Node node);
  ~Connection();

  void Queue(Command command);
  // Sends what is queued. Fails if any reply is an error. With `writes`, a connection that breaks
  // once it is open gives ReplyLost.
  absl::StatusOr<std::vector<Reply>> Flush(bool writes = false);
  // Does the same, but fails only if the connection does.
  absl::StatusOr<std::vector<Reply>> FlushWithErrors();
  // Queues, flushes, and returns this command's reply.
  absl::StatusOr<Reply> Run(Command command, bool writes = false);

  // Ends any WATCH or MULTI with it.
  void Close();
  // Returns the shortest time in which the server has answered since it was last connected.
  absl::Duration round_trip() const { return round_trip_; }
  bool finds_primary() const { return sentinels_ != nullptr || settings_.is_cluster; }
  const Node& node() const { return node_; }
  absl::Duration timeout() const { return settings_.timeout; }
  // Fails the current wait and every later one.
  void Interrupt();

 private:
  absl::Status Open();
  absl::Status Prepare();
  absl::StatusOr<std::vector<Reply>> Send(bool writes, absl::Status& refusal);
  // Fails only if the connection does. The first error reply goes to `refusal`.
  absl::StatusOr<std::vector<Reply>> Exchange(std::string_view request, size_t count,
                                              absl::Status& refusal);

  const Settings settings_;
  const bool has_fixed_node_ = false;
  Node node_;
  const std::unique_ptr<Sentinels> sentinels_;
  absl::Duration ask_sentinels_at_;
  SocketWaiter waiter_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
  std::optional<Stream> stream_;
  std::string request_;
  size_t queued_ = 0;
  SystemClock clock_;
  absl::Duration round_trip_ = absl::InfiniteDuration();
};

}  // namespace oncesink::redis
