#pragma once

#include <memory>
#include <string>

#include "absl/time/time.h"
#include "base/status.h"
#include "clients/aws/settings.h"

struct aws_credentials;

namespace oncesink::aws {

using Credentials = std::shared_ptr<const aws_credentials>;

// Keeps credentials fresh. Every failure is an outage. One thread at a time uses it.
class CredentialsSource {
 public:
  // It does no I/O before the first Get.
  explicit CredentialsSource(Settings settings);

  // Begins a renewal if that is due. It waits, for up to `patience`, only if it has no credentials
  // that are still good. A renewal that outlasts the wait goes on.
  absl::StatusOr<Credentials> Get(absl::Duration patience);

 private:
  struct Renewal;

  absl::Status BeginRenewal();

  const Settings settings_;
  std::shared_ptr<Renewal> renewal_;  // It is null while none is under way.
  Credentials credentials_;
  absl::Time good_until_ = absl::InfinitePast();
  absl::Time renew_at_ = absl::InfinitePast();
  int failures_ = 0;
  absl::Status problem_;
};

// Returns the region of the settings, the environment or the profile. It is empty if none has one.
std::string RegionOf(const Settings& settings);

}  // namespace oncesink::aws
