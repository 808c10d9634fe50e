// AWS's Signature Version 4.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "clients/aws/credentials.h"

namespace oncesink::aws {

// Who signs, for what, and when.
struct Signing {
  Credentials credentials;
  std::string_view region;
  std::string_view service;
  absl::Time now;
};

// Adds the signature to `headers`, which are lines as libcurl takes them. It covers those too.
absl::Status SignRequest(const Signing& signing, std::string_view method, std::string_view url,
                         std::string_view body, std::vector<std::string>& headers);

// Returns the URL of a GET, with a signature in its query that holds for `lifetime`.
absl::StatusOr<std::string> PresignUrl(const Signing& signing, std::string_view url,
                                       absl::Duration lifetime);

}  // namespace oncesink::aws
