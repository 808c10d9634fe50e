#include "connector/api_config.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/secrets.h"
#include "base/text.h"

namespace oncesink::api {
namespace {

using config::Default;
using config::Unset;

void CheckConfig(const config::Options& options, Config& config) {
  CheckTls(options, config.tls);
  if (!config.tls.ca.empty() && config.tls.certificate.empty())
    options.Fail("tls.cert_file", "is required with tls.ca_file");
  if (config.token) {
    const std::string token = config.token->Get().value_or("");
    RememberSecret(token, kMask);
    if (absl::StripAsciiWhitespace(token).empty()) options.Fail("token", "must not be empty");
    if (config.allows_anonymous)
      options.Fail("allow_anonymous", "has no effect beside a token; remove one of them");
  } else if (options.Parsed("listen") && !IsLoopback(config.listen.host) && !options.Has("token") &&
             !config.allows_anonymous) {
    options.Fail("token",
                 "is required to listen beyond loopback; or set api.allow_anonymous, to let anyone "
                 "who can connect change connectors and read dead letters");
  }
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t colon = text.rfind(':');
  std::string_view host = colon == std::string_view::npos ? "127.0.0.1" : text.substr(0, colon);
  const bool in_brackets = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  Address address = {host.empty() ? "0.0.0.0" : absl::AsciiStrToLower(host)};
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  };
  if (!absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535 ||
      !(in_brackets ? IsIpAddress(address.host) : std::ranges::all_of(host, is_plain))) {
    return BadData(Quoted(text),
                   " is not a host and a port; write one like 127.0.0.1:8083 or [::1]:8083",
                   text.contains("://") ? ", with no scheme" : "");
  }
  return address;
}

bool IsIpAddress(const std::string& host) {
  in6_addr bytes{};
  return inet_pton(host.contains(':') ? AF_INET6 : AF_INET, host.c_str(), &bytes) == 1;
}

bool IsLoopback(const std::string& host) {
  return absl::EqualsIgnoreCase(host, "localhost") || host == "::1" ||
         (host.starts_with("127.") && IsIpAddress(host));
}

void DeclareConfig(config::Options& options, Config& config) {
  options.Add(
      "listen", config.listen,
      config::Plain(
          config::Parsed<Address>({"text", R"({"type": ["string", "number"]})"}, Address::Parse)),
      Default("127.0.0.1:8083"),
      "Where [the API, the probes, the metrics and the page](api.md) are served. `:8083` is every "
      "interface, and port 0 any free one.");
  options.Add("token", config.token, config::Secret(config::DeferredText()), Unset(),
              "Requests must have it as a bearer token, or as the password of any user.");
  options.Add("allow_anonymous", config.allows_anonymous, config::Boolean(), Default("false"),
              "Listen beyond loopback with no token.");
  options.Add("tls.cert_file", config.tls.certificate, config::Path(), Unset("plain HTTP"),
              "The server's certificate chain, in PEM.");
  options.Add("tls.key_file", config.tls.key, config::Path(), Unset("in `tls.cert_file`"),
              "Its private key, with no passphrase.");
  options.Add("tls.ca_file", config.tls.ca, config::Path(), Unset(),
              "Every client, probes too, must show a certificate that one of these has signed.");
}

config::Type<Config> ConfigType() {
  config::Type<Config> type = config::ObjectOf<Config>("object", DeclareConfig, CheckConfig);
  type.shape.open = true;
  return type;
}

}  // namespace oncesink::api
