#include "clients/http/settings.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/secrets.h"
#include "base/text.h"
#include "clients/url.h"
#include "config/url_exposure.h"

namespace oncesink::http {
namespace {

using config::Default;
using config::Options;
using config::Unset;

absl::StatusOr<ParsedUrl> ParseUrl(std::string_view text, unsigned flags) {
  absl::StatusOr<ParsedUrl> url = ParsedUrl::Of(text, flags);
  RETURN_IF_ERROR(At("not a URL", url.status()));
  RememberSecret(url->Part(CURLUPART_PASSWORD), kMask);
  RememberSecret(url->Part(CURLUPART_PASSWORD, CURLU_URLDECODE), kMask);
  return url;
}

absl::StatusOr<std::string> ParseProxy(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty() || absl::EqualsIgnoreCase(text, "none")) return "";
  RETURN_IF_ERROR(ParseUrl(text, CURLU_NON_SUPPORT_SCHEME | CURLU_GUESS_SCHEME).status());
  return std::string(text);
}

void CheckAuth(const Options& options, Auth& auth) {
  using enum Auth::Type;
  struct Key {
    std::string_view name;
    Auth::Type type;
    bool required;
  };
  constexpr Key kKeys[] = {{"user", kBasic, true},
                           {"password", kBasic, false},
                           {"token", kBearer, true},
                           {"token_url", kOauth2, true},
                           {"client_id", kOauth2, true},
                           {"client_secret", kOauth2, true},
                           {"scope", kOauth2, false},
                           {"audience", kOauth2, false},
                           {"credentials_in", kOauth2, false},
                           {"service", kAwsSigV4, true},
                           {"region", kAwsSigV4, false},
                           {"api_key", kApiKey, true}};
  constexpr std::array kNames = {"none", "basic", "bearer", "oauth2", "aws_sigv4", "api_key"};
  for (const Key& key : kKeys) {
    if (!options.Has("type") && auth.type == kNone && options.Has(key.name)) auth.type = key.type;
  }
  if (options.Has("type") && !options.Parsed("type")) return;
  const std::string type = absl::StrCat(" for type ", kNames.at(std::to_underlying(auth.type)));
  for (const Key& key : kKeys) {
    if (key.type != auth.type && options.Has(key.name))
      options.Fail(key.name, "has no meaning" + type);
    if (key.type == auth.type && key.required && !options.Has(key.name))
      options.Fail(key.name, "is required" + type);
  }
}

}  // namespace

void DeclareSettings(Options& options, Settings& settings) {
  options.Add("timeout", settings.timeout, config::Duration(absl::Milliseconds(1), absl::Hours(1)),
              Default("30s"), "For one whole request, connecting included.");
  DeclareTls(options, settings.tls);
  options.Add("tls.verify", settings.verifies_tls, config::Boolean(), Default("true"),
              "With `false`, anyone on the way can pose as the server.");
  options.Add(
      "proxy", settings.proxy,
      config::Exposed(config::UrlExposure(), config::Parsed<std::string>({"URL"}, ParseProxy)),
      Unset("`https_proxy` and its kin"),
      "An `http://`, `https://` or `socks5h://` proxy, with its user and password; or `none`.");
  options.Add("http_version", settings.version, config::Choice<Version>({"auto", "1.1", "2"}),
              Default("auto"),
              "`auto` uses HTTP/2 where TLS offers it. `2` assumes it, also without TLS.");
}

void DeclareAuth(Options& options, Auth& auth) {
  const auto name = config::Plain(config::DeferredText());
  const auto secret = config::Secret(config::DeferredText());
  options.Add(
      "type", auth.type,
      config::Choice<Auth::Type>({"none", "basic", "bearer", "oauth2", "aws_sigv4", "api_key"}),
      Unset("by the other keys"),
      "`oauth2` is the client credentials grant. `aws_sigv4` signs with [AWS "
      "credentials](aws.md).");
  options.Add("user", auth.user, name, Unset(), "For `basic`.");
  options.Add("password", auth.password, secret, Unset(), "For `basic`.");
  options.Add("token", auth.token, secret, Unset(), "For `bearer`.");
  options.Add("api_key", auth.api_key, secret, Unset(),
              "For `api_key`: Elasticsearch's encoded key, or its `id:key`.");
  options.Add("token_url", auth.token_url,
              config::DeferredUrl([](std::string_view url) { return OriginOf(url).status(); }),
              Unset(), "For `oauth2`, as are the next five.");
  options.Add("client_id", auth.client_id, name, Unset(), "The client's name.");
  options.Add("client_secret", auth.client_secret, secret, Unset(), "Its password.");
  options.Add("scope", auth.scope, config::Text(), Unset(), "Several are separated by spaces.");
  options.Add("audience", auth.audience, config::Text(), Unset(),
              "For providers that ask for one.");
  options.Add("credentials_in", auth.credentials_in_body, config::Choice<bool>({"header", "body"}),
              Default("header"), "Where the token request has the client's name and password.");
  options.Add("service", auth.service, config::Name(), Unset(),
              "For `aws_sigv4`, such as `execute-api` or `lambda`.");
  options.Add("region", auth.region, config::Name(), Unset("`aws.region`"), "For `aws_sigv4`.");
}

config::Type<Auth> AuthType() {
  config::Type<Auth> type = config::ObjectOf<Auth>("object", DeclareAuth, CheckAuth);
  type.shape.open = true;
  return type;
}

absl::StatusOr<std::string> OriginOf(std::string_view url) {
  url = absl::StripAsciiWhitespace(url);
  if (!absl::StartsWithIgnoreCase(url, "http://") && !absl::StartsWithIgnoreCase(url, "https://"))
    return BadData("must start with https:// or http://");
  ASSIGN_OR_RETURN(const ParsedUrl parsed, ParseUrl(url, 0));
  const std::string port = parsed.Part(CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  return absl::StrCat(parsed.Part(CURLUPART_SCHEME), "://", parsed.Part(CURLUPART_HOST),
                      port.empty() ? "" : ":", port);
}

void AppendPercentEncoded(std::string_view bytes, std::string& out) {
  for (const char c : bytes) {
    if (absl::ascii_isalnum(c) || std::string_view("-._~").contains(c)) {
      out += c;
    } else {
      absl::StrAppendFormat(&out, "%%%02X", static_cast<unsigned char>(c));
    }
  }
}

absl::Status CheckHeaderName(std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("!#$%&'*+-.^_`|~").contains(c);
  };
  if (name.empty() || !std::ranges::all_of(name, allowed))
    return BadData(Quoted(name), " is not a header's name");
  if (absl::EqualsIgnoreCase(name, "Content-Length") ||
      absl::EqualsIgnoreCase(name, "Transfer-Encoding"))
    return BadData("this header follows from the body");
  return absl::OkStatus();
}

bool IsHeaderText(std::string_view text) {
  return std::ranges::none_of(text, [](char c) { return absl::ascii_iscntrl(c) && c != '\t'; });
}

}  // namespace oncesink::http
