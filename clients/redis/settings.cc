#include "clients/redis/settings.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "config/url_exposure.h"

namespace oncesink::redis {
namespace {

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (std::string byte; !text.empty(); decoded += byte) {
    const bool escaped =
        text[0] == '%' && text.size() >= 3 && absl::HexStringToBytes(text.substr(1, 2), &byte);
    if (!escaped) byte = text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  return decoded;
}

absl::Status NotAUrl(std::string_view cause) {
  return BadData("not a Redis URL: ", cause, "; write redis://host:6379/0, or rediss:// for TLS");
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view url) {
  url = absl::StripAsciiWhitespace(url);
  const size_t scheme_end = url.find("://");
  const std::string scheme = absl::AsciiStrToLower(url.substr(0, scheme_end));
  if (scheme_end == std::string_view::npos || (scheme != "redis" && scheme != "rediss"))
    return NotAUrl("its scheme is wrong");
  Address address = {.tls = scheme == "rediss"};
  url.remove_prefix(scheme_end + 3);

  if (const size_t at = url.rfind('@'); at != std::string_view::npos) {
    // As for redis-cli, a lone word is the password.
    const std::string_view credentials = url.substr(0, at);
    const size_t colon = credentials.find(':');
    if (colon != std::string_view::npos)
      address.user = PercentDecoded(credentials.substr(0, colon));
    address.password = PercentDecoded(credentials.substr(colon + 1));
    url.remove_prefix(at + 1);
  }
  if (url.contains('?') || url.contains(',')) return NotAUrl("it takes one host and no parameters");
  if (const size_t slash = url.find('/'); slash != std::string_view::npos) {
    const std::string_view database = url.substr(slash + 1);
    if (!database.empty() &&
        (!absl::SimpleAtoi(database, &address.database) || address.database < 0)) {
      return NotAUrl("its database is not a number");
    }
    url = url.substr(0, slash);
  }
  if (const size_t colon = url.rfind(':'); colon != std::string_view::npos && !url.ends_with(']')) {
    if (!absl::SimpleAtoi(url.substr(colon + 1), &address.port) || address.port < 1 ||
        address.port > 65535) {
      return NotAUrl("its port is not from 1 to 65535");
    }
    url = url.substr(0, colon);
  }
  address.host = absl::StripSuffix(absl::StripPrefix(url, "["), "]");
  if (address.host.empty()) return NotAUrl("it has no host");
  return address;
}

void DeclareSettings(config::Options& options, Settings& settings) {
  using config::Unset;
  const auto url =
      config::DeferredUrl([](std::string_view text) { return Address::Parse(text).status(); });
  options.Add(
      "url", settings.url,
      config::Exposed(
          config::UrlExposure({.path_names_database = true, .login_takes_anything = true}), url),
      config::Required(),
      "`redis://[[user]:password@]host[:port][/database]`, or `rediss://` for TLS.");
  options.Add("user", settings.user, config::Plain(config::DeferredText()), Unset("the URL's"),
              "The ACL user.");
  options.Add("password", settings.password, config::Secret(config::DeferredText()),
              Unset("the URL's"), "Its password.");
  DeclareTls(options, settings.tls);
  options.Add("timeout", settings.timeout, config::Duration(absl::Seconds(1), absl::Hours(1)),
              config::Default("10s"),
              "How long the server may stay silent before the connection is dropped.");
}

void CheckSettings(const config::Options& options, const Settings& settings) {
  const absl::StatusOr<Address> address = Address::Parse(settings.url.Get().value_or(""));
  if (address.ok() && !address->tls && options.Has("tls"))
    options.Fail("tls", "has no effect unless the URL starts with rediss://");
  CheckTls(options, settings.tls);
}

}  // namespace oncesink::redis
