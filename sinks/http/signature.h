// Signatures by which a receiver of webhooks knows the sender.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "config/options.h"

namespace oncesink::http_sink {

// A route's `signing` keys.
struct Signing {
  enum class Style { kStandard, kGitHub, kStripe };

  std::string_view header_name() const;

  Style style = Style::kStandard;
  std::vector<config::Deferred> secrets;  // With none, nothing is signed.
  std::string header;                     // It is empty for the style's own.
};

void DeclareSigning(config::Options& options, Signing& signing);
void CheckSigning(const config::Options& options, const Signing& signing);

// Returns the key that a secret stands for. An error never repeats the secret.
absl::StatusOr<std::string> SigningKey(Signing::Style style, std::string_view secret);

// Adds the style's headers. `id` names the request.
void Sign(const Signing& signing, absl::Span<const std::string> keys, std::string_view id,
          absl::Time now, std::string_view body, std::vector<std::string>& headers);

}  // namespace oncesink::http_sink
