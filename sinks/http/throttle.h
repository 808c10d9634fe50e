#pragma once

#include <optional>

#include "clients/http/transport.h"

namespace oncesink::http_sink {

// Decides when the next request may go to one host: within the configured limits, and with fewer in
// flight while the host pushes back. Times are of a steady clock. Used by one thread at a time.
class Throttle {
 public:
  Throttle(int64_t concurrency, std::optional<double> rate_limit);

  // Never, while it is full.
  absl::Duration opens_at() const;

  void OnStart(absl::Duration now);
  void OnCancel() { --in_flight_; }
  // The host has dealt with a request, whether or not it liked it.
  void OnSettled();
  // `is_retry` if this request has failed before, which says more about it than about the host.
  void OnFailure(const http::Response& response, bool is_retry, absl::Duration started_at,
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

}  // namespace oncesink::http_sink
