#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "base/log.h"
#include "connector/config.h"

namespace oncesink {

// Follows a task's outage from its first failure to its end. It decides when a failed commit is
// tried again and when the task gives up, and keeps the log from repeating itself.
class Outage {
 public:
  // The jitter comes from `seed`.
  Outage(const ConnectorConfig& config, const Clock& clock, std::string seed)
      : config_(config), clock_(clock), log_(config.name), seed_(std::move(seed)) {}

  // Begins the outage, or carries it on. Fails once it has lasted for errors.retry_timeout.
  absl::Status Note(const absl::Status& cause);
  // Puts the next attempt off, for longer each time.
  void BackOff();
  // Stops counting towards errors.retry_timeout, though the cause may not have passed.
  void Interrupt() { since_.reset(); }
  void End();

  bool is_ongoing() const { return since_.has_value(); }
  bool may_retry() const { return clock_.Steady() >= retry_at_; }
  const std::string& last_warning() const { return last_warning_; }

 private:
  const ConnectorConfig& config_;
  const Clock& clock_;
  const Log log_;
  const std::string seed_;
  std::optional<absl::Duration> since_;
  int failures_ = 0;
  absl::Duration retry_at_ = -absl::InfiniteDuration();
  std::string last_warning_;
  absl::Duration warned_at_;
};

}  // namespace oncesink
