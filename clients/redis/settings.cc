#include "clients/redis/settings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "clients/url.h"
#include "config/url_exposure.h"

namespace oncesink::redis {
namespace {

absl::Status NotAUrl(std::string_view cause) {
  return BadData("not a Redis URL: ", cause, "; write redis://host:6379/0, or rediss:// for TLS");
}

// Takes what follows the login: host[:port][/database].
absl::Status ParseServer(std::string_view text, Address& address) {
  if (text.find_first_of("?#,") != std::string_view::npos)
    return NotAUrl("it takes one host and no parameters");
  // libcurl would pass over a third slash, and take the database for the host.
  if (text.starts_with('/')) return NotAUrl("it has no host");
  std::string server(text);
  // Released configs may write an IPv6 address with no brackets, if a port follows it.
  if (!text.starts_with('[') && std::ranges::count(text, ':') > 2)
    server = absl::StrCat("[", text.substr(0, text.rfind(':')), "]", text.substr(text.rfind(':')));
  const absl::StatusOr<ParsedUrl> url =
      ParsedUrl::Of("redis://" + server, CURLU_NON_SUPPORT_SCHEME | CURLU_PATH_AS_IS);
  if (!url.ok()) return NotAUrl(absl::AsciiStrToLower(url.status().message()));

  const std::string host = url->Part(CURLUPART_HOST);
  address.host = absl::StripSuffix(absl::StripPrefix(host, "["), "]");
  if (const std::string zone = url->Part(CURLUPART_ZONEID); !zone.empty())
    absl::StrAppend(&address.host, "%", zone);
  const std::string port = url->Part(CURLUPART_PORT);
  if (!port.empty() && (!absl::SimpleAtoi(port, &address.port) || address.port == 0))
    return NotAUrl("its port is not from 1 to 65535");
  const std::string path = url->Part(CURLUPART_PATH);
  const std::string_view database = absl::StripPrefix(path, "/");
  if (!database.empty() && (!absl::SimpleAtoi(database, &address.database) || address.database < 0))
    return NotAUrl("its database is not a number");
  return absl::OkStatus();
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

  // A password may hold '/', '?' and '@' with no encoding, so libcurl never sees the login.
  if (const size_t at = url.rfind('@'); at != std::string_view::npos) {
    // As for redis-cli, a lone word is the password.
    const std::string_view credentials = url.substr(0, at);
    const size_t colon = credentials.find(':');
    if (colon != std::string_view::npos)
      address.user = PercentDecoded(credentials.substr(0, colon));
    address.password = PercentDecoded(credentials.substr(colon + 1));
    url.remove_prefix(at + 1);
  }
  RETURN_IF_ERROR(ParseServer(url, address));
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
