// Signatures as the Standard Webhooks specification has them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "config/types.h"

namespace oncesink::http_sink {

config::Type<config::Deferred> SigningSecretType();

// Returns the key in "whsec_<base64>". An error never repeats the secret.
absl::StatusOr<std::string> SigningKey(std::string_view secret);

// Adds webhook-id, webhook-timestamp and webhook-signature. The ID must hold no dot.
void Sign(absl::Span<const std::string> keys, std::string_view id, absl::Time now,
          std::string_view body, std::vector<std::string>& headers);

}  // namespace oncesink::http_sink
