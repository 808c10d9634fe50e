#include "sinks/http/signature.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/secrets.h"
#include "openssl/hmac.h"
#include "openssl/sha.h"
#include "sinks/http/templates.h"

namespace oncesink::http_sink {
namespace {

std::string Hmac(std::string_view key, std::string_view content) {
  std::string mac(SHA256_DIGEST_LENGTH, '\0');
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(content.data()), content.size(),
       reinterpret_cast<unsigned char*>(mac.data()), nullptr);
  return mac;
}

}  // namespace

std::string_view Signing::header_name() const {
  constexpr std::array kHeaders = {"webhook-signature", "X-Hub-Signature-256", "Stripe-Signature"};
  return header.empty() ? kHeaders.at(std::to_underlying(style)) : std::string_view(header);
}

void DeclareSigning(config::Options& options, Signing& signing) {
  using config::Unset;
  options.Add("signing.secret", signing.secrets,
              config::ListOf(config::Secret(config::DeferredText())), Unset(),
              "[Signs each request](http-access.md#signatures). Several serve a rotation.");
  options.Add("signing.style", signing.style,
              config::Choice<Signing::Style>({"standard", "github", "stripe"}),
              config::Default("standard"),
              "`standard` is Standard Webhooks, whose secret is `whsec_` and base64.");
  options.Add("signing.header", signing.header, HeaderNameType(), Unset("the style's"),
              "The header that has the signature.");
}

void CheckSigning(const config::Options& options, const Signing& signing) {
  if (options.Has("signing.style") && !options.Parsed("signing.style")) return;
  if (signing.secrets.empty() && !options.Has("signing.secret") &&
      (options.Has("signing.style") || options.Has("signing.header")))
    options.Fail("signing.secret", "is required, or nothing is signed");
  if (signing.style == Signing::Style::kGitHub && signing.secrets.size() > 1)
    options.Fail("signing.secret",
                 "style github has room for one; write a secret with a comma as a list of one");
  for (const config::Deferred& secret : signing.secrets) {
    const absl::Status status = SigningKey(signing.style, secret.Get().value_or("")).status();
    if (!status.ok()) options.Fail("signing.secret", status.message());
  }
}

absl::StatusOr<std::string> SigningKey(Signing::Style style, std::string_view secret) {
  constexpr size_t kShortestKey = 16;
  secret = absl::StripAsciiWhitespace(secret);
  const std::string_view encoded = absl::StripPrefix(secret, "whsec_");
  RememberSecret(encoded, kMask);
  if (style != Signing::Style::kStandard) {
    if (secret.empty()) return BadData("is empty");
    return std::string(secret);
  }
  std::string key;
  if (absl::Base64Unescape(encoded, &key) && key.size() >= kShortestKey) return key;
  return BadData("is not whsec_ and the base64 of at least ", kShortestKey,
                 " bytes; make one with: echo whsec_$(openssl rand -base64 32)");
}

void Sign(const Signing& signing, absl::Span<const std::string> keys, std::string_view id,
          absl::Time now, std::string_view body, std::vector<std::string>& headers) {
  const int64_t seconds = absl::ToUnixSeconds(now);
  std::string line = absl::StrCat(signing.header_name(), ":");
  switch (signing.style) {
    case Signing::Style::kStandard: {
      // A dot would let one signature stand for two requests.
      const std::string safe_id = absl::StrReplaceAll(id, {{"%", "%25"}, {".", "%2E"}});
      const std::string content = absl::StrCat(safe_id, ".", seconds, ".", body);
      for (const std::string& key : keys)
        absl::StrAppend(&line, " v1,", absl::Base64Escape(Hmac(key, content)));
      headers.push_back(absl::StrCat("webhook-id: ", safe_id));
      headers.push_back(absl::StrCat("webhook-timestamp: ", seconds));
      break;
    }
    case Signing::Style::kGitHub:
      absl::StrAppend(&line, " sha256=", absl::BytesToHexString(Hmac(keys.front(), body)));
      break;
    case Signing::Style::kStripe: {
      const std::string content = absl::StrCat(seconds, ".", body);
      absl::StrAppend(&line, " t=", seconds);
      for (const std::string& key : keys)
        absl::StrAppend(&line, ",v1=", absl::BytesToHexString(Hmac(key, content)));
      break;
    }
  }
  headers.push_back(std::move(line));
}

}  // namespace oncesink::http_sink
