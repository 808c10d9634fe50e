#include "clients/postgres/exposure.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "config/url_exposure.h"
#include "re2/re2.h"

namespace oncesink::postgres {
namespace {

using config::HiddenPart;
using config::Visibility;

constexpr std::string_view kSecrets[] = {"password", "sslpassword", "oauth_client_secret",
                                         "scram_client_key", "scram_server_key"};

// libpq's parameters, and then those of the Java driver.
constexpr LazyRE2 kPlain = {
    "host|hostaddr|port|dbname|user|service|passfile|connect_timeout|client_encoding|"
    "application_name|target_session_attrs|load_balance_hosts|channel_binding|require_auth|"
    "keepalives|keepalives_idle|keepalives_interval|keepalives_count|tcp_user_timeout|gssencmode|"
    "krbsrvname|sslmode|sslnegotiation|sslcert|sslkey|sslrootcert|sslcrl|sslcrldir|sslsni|"
    "ssl|currentSchema|ApplicationName|connectTimeout|reWriteBatchedInserts|stringtype|"
    "prepareThreshold|tcpKeepAlive|targetServerType|socketTimeout|loginTimeout|loadBalanceHosts"};

Visibility OfParameter(std::string_view name) {
  if (std::ranges::contains(kSecrets, name)) return Visibility::kSecret;
  return RE2::FullMatch(name, *kPlain) ? Visibility::kPlain : Visibility::kHidden;
}

std::vector<HiddenPart> FindHidden(std::string_view text) {
  static constexpr LazyRE2 kKeyword = {
      R"((?s)\s*(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^'\s\\]|\\.)(?:[^\s\\]|\\.)*)))"};
  std::vector<HiddenPart> parts;
  std::string_view rest = text;
  for (std::string_view name, quoted, bare;
       RE2::Consume(&rest, *kKeyword, &name, &quoted, &bare);) {
    const std::string_view value = quoted.empty() ? bare : quoted;
    if (!value.empty() && OfParameter(name) != Visibility::kPlain)
      parts.push_back({value, OfParameter(name)});
  }
  if (rest.size() == text.size()) {
    return config::HiddenInUrl(
        text, {.path_names_database = true, .lone_login_is_user = true, .parameter = OfParameter});
  }
  parts.push_back({rest});
  return parts;
}

}  // namespace

config::Exposure ConnectionExposure() {
  return {.visibility = Visibility::kHidden, .is_address = true, .find_hidden = FindHidden};
}

}  // namespace oncesink::postgres
