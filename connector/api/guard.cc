#include "connector/api/guard.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace oncesink::api {
namespace {

// A browser shows it when its prompt is cancelled.
constexpr std::string_view kSignInPage = R"(<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Sign in · oncesink</title>
<h1>Sign in to oncesink</h1>
<p>Give any user name, and the worker's <code>api.token</code> as the password.</p>
<p><a href="">Try again</a></p>
</html>
)";

// By their hashes, so that the time tells neither the token nor its length.
bool IsSame(std::string_view a, std::string_view b) {
  const auto hash = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
    return digest;
  };
  return CRYPTO_memcmp(hash(a).data(), hash(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

std::string TokenOf(const Request& request) {
  const std::pair<std::string_view, std::string_view> words =
      absl::StrSplit(request.header("authorization"), absl::MaxSplits(' ', 1));
  const std::string_view credentials = absl::StripAsciiWhitespace(words.second);
  if (absl::EqualsIgnoreCase(words.first, "Bearer")) return std::string(credentials);
  std::string pair;
  if (!absl::EqualsIgnoreCase(words.first, "Basic") || !absl::Base64Unescape(credentials, &pair))
    return "";
  return pair.substr(pair.find(':') + 1);
}

std::optional<Response> CheckToken(const config::Deferred& written, const Request& request) {
  const absl::StatusOr<std::string> stored = written.Get();
  const std::string_view token = stored.ok() ? absl::StripAsciiWhitespace(*stored) : "";
  if (token.empty())
    return Response::Error(503, "the file that holds api.token is empty or cannot be read");
  if (IsSame(TokenOf(request), token)) return std::nullopt;
  Response refusal =
      request.header("sec-fetch-dest") == "document"
          ? Response{401, "text/html; charset=utf-8", std::string(kSignInPage)}
          : Response::Error(401,
                            "send api.token as a bearer token, or as the password of any user");
  // A browser would ask for a password at each of the page's polls.
  if (request.header("x-requested-with") != "oncesink")
    refusal.headers["WWW-Authenticate"] = R"(Basic realm="oncesink", charset="UTF-8")";
  return refusal;
}

std::string HostOf(const Request& request) {
  const std::string_view host = request.header("host");
  return std::string(host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                                           : host.substr(0, host.find(':')));
}

// A browser's own word comes first, since a proxy in front of us may have changed the host.
bool IsFromAnotherOrigin(const Request& request) {
  if (const std::string_view site = request.header("sec-fetch-site"); !site.empty())
    return site != "same-origin" && site != "none";
  const std::string_view origin = request.header("origin");
  return !origin.empty() &&
         !absl::EndsWithIgnoreCase(origin, absl::StrCat("://", request.header("host")));
}

// A site can point its own name at this machine, and is then the same origin to a browser. It
// cannot know the token, and it cannot be named by an address.
bool MayBeRebound(const Config& config, const Request& request, bool changes) {
  const std::string host = HostOf(request);
  if (host.empty() || IsIpAddress(host) || IsLoopback(host)) return false;
  return !config.allows_anonymous || (changes && !request.header("origin").empty());
}

}  // namespace

std::optional<Response> Refuse(const Config& config, const Request& request) {
  const bool changes = request.method != "GET";
  if (!changes && (request.path == "/healthz" || request.path == "/readyz")) return std::nullopt;
  if (changes && IsFromAnotherOrigin(request))
    return Response::Error(403, "a page of another origin may not change anything");
  if (config.token) return CheckToken(*config.token, request);
  if (MayBeRebound(config, request, changes))
    return Response::Error(403,
                           "with no api.token, use localhost or an IP address: any web site could "
                           "own this host's name");
  return std::nullopt;
}

}  // namespace oncesink::api
