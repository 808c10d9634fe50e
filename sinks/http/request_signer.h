#pragma once

#include <string>
#include <vector>

#include "clients/http/transport.h"
#include "sinks/http/request_builder.h"

namespace oncesink::http_sink {

// Adds to a route's messages what does not come from their records: fixed headers and signatures.
// One thread at a time uses it.
class RequestSigner {
 public:
  explicit RequestSigner(const Route& route) : route_(route) {}

  // Reads the headers and secrets again from time to time, since their files may be rotated. What
  // cannot be read keeps its last value. `now` is of a steady clock.
  void Refresh(absl::Duration now);
  // `authorization` is a whole line, or empty.
  http::Request Complete(Message message, const std::string& authorization, absl::Time now) const;

 private:
  const Route& route_;
  absl::Duration refresh_at_ = -absl::InfiniteDuration();
  config::Map<std::string> headers_;
  std::vector<std::string> signing_keys_;
};

}  // namespace oncesink::http_sink
