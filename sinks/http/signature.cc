#include "sinks/http/signature.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "base/secrets.h"
#include "openssl/hmac.h"
#include "openssl/sha.h"

namespace oncesink::http_sink {

config::Type<config::Deferred> SigningSecretType() {
  auto type =
      config::DeferredUrl([](std::string_view secret) { return SigningKey(secret).status(); });
  type.shape.name = "text";
  return config::Secret(std::move(type));
}

absl::StatusOr<std::string> SigningKey(std::string_view secret) {
  constexpr size_t kShortestKey = 16;
  secret = absl::StripPrefix(absl::StripAsciiWhitespace(secret), "whsec_");
  RememberSecret(secret, kMask);
  std::string key;
  if (absl::Base64Unescape(secret, &key) && key.size() >= kShortestKey) return key;
  return BadData("is not whsec_ and the base64 of at least ", kShortestKey,
                 " bytes; make one with: echo whsec_$(openssl rand -base64 32)");
}

void Sign(absl::Span<const std::string> keys, std::string_view id, absl::Time now,
          std::string_view body, std::vector<std::string>& headers) {
  const int64_t seconds = absl::ToUnixSeconds(now);
  const std::string content = absl::StrCat(id, ".", seconds, ".", body);
  std::string signatures = "webhook-signature:";
  for (const std::string& key : keys) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> mac{};
    HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
         reinterpret_cast<const unsigned char*>(content.data()), content.size(), mac.data(),
         nullptr);
    absl::StrAppend(&signatures, " v1,",
                    absl::Base64Escape({reinterpret_cast<const char*>(mac.data()), mac.size()}));
  }
  headers.push_back(absl::StrCat("webhook-id: ", id));
  headers.push_back(absl::StrCat("webhook-timestamp: ", seconds));
  headers.push_back(std::move(signatures));
}

}  // namespace oncesink::http_sink
