#pragma once

#include <optional>

#include "sinks/planned/destination.h"

namespace oncesink::planned {

// Decides when the next request may go to one host: within the configured limits, and with fewer in
// flight while the host pushes back. Times are those of the steady clock. One thread at a time uses
// it.
class Throttle {
 public:
  Throttle(int64_t concurrency, std::optional<double> rate_limit);

  // Returns when the next request may start. That is never, while the most that may be are in
  // flight.
  absl::Duration opens_at() const;

  void OnStart(absl::Duration now);
  void OnCancel() { --in_flight_; }
  // The host has dealt with a request, whether or not it liked it.
  void OnSettled();
  // A request that has failed before is a retry. Its failure says little about the host.
  void OnFailure(const Answer& answer, bool is_retry, absl::Duration started_at,
                 absl::Duration now);

 private:
  const double concurrency_;
  const absl::Duration interval_;
  double limit_;
  int in_flight_ = 0;
  absl::Duration next_start_ = -absl::InfiniteDuration();
  absl::Duration cut_at_ = -absl::InfiniteDuration();
  int failures_in_a_row_ = 0;
  int pauses_ = 0;
  absl::Duration paused_until_ = -absl::InfiniteDuration();
};

}  // namespace oncesink::planned
