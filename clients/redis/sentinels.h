#pragma once

#include <memory>
#include <vector>

#include "clients/redis/connection.h"

namespace oncesink::redis {

// Asks the Sentinels which server is the primary. One thread at a time uses it, but any may call
// Interrupt.
class Sentinels {
 public:
  explicit Sentinels(const Settings& settings);

  // A Sentinel that was cut off may still name the old primary. So all are asked, and the one that
  // knows of the latest failover counts.
  absl::StatusOr<Node> FindPrimary();
  void Interrupt();

 private:
  struct Sentinel {
    std::unique_ptr<Connection> connection;
    absl::Duration shunned_until = -absl::InfiniteDuration();
  };
  struct Opinion {
    int64_t epoch = 0;
    Node primary;
  };

  absl::StatusOr<Opinion> Poll();
  absl::StatusOr<Opinion> Ask(Connection& sentinel) const;

  const std::string master_;
  int64_t latest_epoch_ = 0;
  std::vector<Sentinel> sentinels_;
  SystemClock clock_;
};

}  // namespace oncesink::redis
