#include "clients/redis/settings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "clients/url.h"
#include "config/url_exposure.h"
#include "re2/re2.h"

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
  if (text.empty() || text.starts_with('/')) {
    RETURN_IF_ERROR(ParseServer(absl::StrCat("absent", text), address));
    address.host.clear();
    return absl::OkStatus();
  }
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

// A password may hold a comma, so only one before a scheme parts two URLs.
std::vector<std::string> SplitUrls(std::string text) {
  static constexpr LazyRE2 kBetween = {R"((?i)\s*,\s*(rediss?://))"};
  RE2::GlobalReplace(&text, *kBetween, "\n\\1");
  return absl::StrSplit(absl::StripAsciiWhitespace(text), '\n');
}

config::Type<config::Deferred> RedisUrlType() {
  const auto one = config::DeferredUrl([](std::string_view text) {
    absl::Status status;
    for (const std::string& url : SplitUrls(std::string(text)))
      status.Update(Address::ParseLogin(url).status());
    return status;
  });
  return {{.name = "URL",
           .schema = R"({"type": ["string", "array"]})",
           .exposure =
               config::UrlExposure({.path_names_database = true, .login_takes_anything = true})},
          [one](const config::Field& field) -> std::optional<config::Deferred> {
            if (field.node().kind != config::Node::Kind::kList) return one.parse(field);
            return config::ListOf(one).parse(field).transform([](const auto& urls) {
              return config::Deferred{absl::StrJoin(
                  urls, ",", [](std::string* out, const auto& url) { *out += url.written; })};
            });
          }};
}

absl::StatusOr<Node> ParseSentinel(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.contains('@')) return BadData("takes no login; set sentinel.user and sentinel.password");
  if (const size_t scheme = text.find("://"); scheme != std::string_view::npos)
    text.remove_prefix(scheme + 3);
  Address address = {.port = 26379};
  if (!ParseServer(text, address).ok() || address.host.empty())
    return BadData("is not an address; write it as in sentinel-1:26379");
  return Node{address.host, address.port};
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Settings::Urls() const {
  ASSIGN_OR_RETURN(std::string text, url.Get());
  return SplitUrls(std::move(text));
}

absl::StatusOr<std::vector<Node>> Settings::Nodes() const {
  ASSIGN_OR_RETURN(const std::vector<std::string> urls, Urls());
  std::vector<Node> nodes;
  for (const std::string& one : urls) {
    const absl::StatusOr<Address> address = Address::Parse(one);
    if (!address.ok())
      return Unavailable("the Redis URL has changed: ", address.status().message());
    nodes.push_back({address->host, address->port});
  }
  return nodes;
}

bool Settings::uses_tls() const {
  return absl::StartsWithIgnoreCase(absl::StripAsciiWhitespace(url.Get().value_or("")), "rediss:");
}

absl::StatusOr<Address> Address::Parse(std::string_view url) {
  ASSIGN_OR_RETURN(Address address, ParseLogin(url));
  if (address.host.empty()) return NotAUrl("it has no host");
  return address;
}

absl::StatusOr<Address> Address::ParseLogin(std::string_view url) {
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
  options.Add("url", settings.url, RedisUrlType(), Unset("required without `sentinel`"),
              "`redis://[[user]:password@]host[:port][/database]`, or `rediss://` for TLS. For a "
              "cluster it is any node, or a list of them. Under `sentinel` its host is not used.");
  options.Add("user", settings.user, config::Plain(config::DeferredText()), Unset("the URL's"),
              "The ACL user.");
  options.Add("password", settings.password, config::Secret(config::DeferredText()),
              Unset("the URL's"), "Its password.");
  DeclareTls(options, settings.tls);
  options.Add("timeout", settings.timeout, config::Duration(absl::Seconds(1), absl::Hours(1)),
              config::Default("10s"),
              "How long the server may stay silent before the connection is dropped.");
  options.Add("cluster", settings.is_cluster, config::Boolean(), config::Default("false"),
              "The server is a [Redis Cluster](redis-cluster.md).");
  SentinelSettings& sentinel = settings.sentinel;
  options.Add("sentinel.master", sentinel.master, config::Text(), config::Required(),
              "The name by which [the Sentinels](redis-sentinel.md) know the primary.");
  options.Add("sentinel.addresses", sentinel.addresses,
              config::ListOf(config::Exposed(config::UrlExposure(),
                                             config::Parsed<Node>({"address"}, ParseSentinel))),
              config::Required(), "Each is `host[:port]`. The port is 26379 by default.");
  options.Add("sentinel.user", sentinel.user, config::Plain(config::DeferredText()), Unset(),
              "The Sentinels' own ACL user.");
  options.Add("sentinel.password", sentinel.password, config::Secret(config::DeferredText()),
              Unset(), "Their own password.");
}

void CheckSettings(const config::Options& options, Settings& settings) {
  const bool has_sentinels = options.Has("sentinel");
  if (has_sentinels && settings.is_cluster) options.Fail("sentinel", "cannot go with cluster");
  if (!options.Has("url") && !has_sentinels) options.Fail("url", "is required");
  if (!options.Has("url")) settings.url = {"redis://"};
  const std::vector<std::string> urls = settings.Urls().value_or(std::vector<std::string>());
  if (urls.size() > 1 && !settings.is_cluster)
    options.Fail("url", "takes several only with cluster; for failover, set sentinel");
  for (size_t i = 0; i < urls.size() && options.Parsed("url"); ++i) {
    const absl::StatusOr<Address> address =
        has_sentinels ? Address::ParseLogin(urls[i]) : Address::Parse(urls[i]);
    if (!address.ok()) {
      options.Fail("url", address.status().message());
    } else if (settings.is_cluster && address->database != 0) {
      options.Fail("url", "names a database, and a cluster has only 0");
    } else if (address->tls != settings.uses_tls()) {
      options.Fail("url", "has both redis:// and rediss://");
    }
  }
  if (options.Has("url") == options.Parsed("url") && !settings.uses_tls() && options.Has("tls"))
    options.Fail("tls", "has no effect unless the URL starts with rediss://");
  CheckTls(options, settings.tls);
}

}  // namespace oncesink::redis
