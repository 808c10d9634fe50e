#include "clients/postgres/settings.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "clients/postgres/exposure.h"
#include "libpq-fe.h"

namespace oncesink::postgres {
namespace {

// These tune the Java driver, or ask for what happens anyway.
constexpr std::array<std::string_view, 10> kIgnoredJdbcParameters = {
    "reWriteBatchedInserts", "stringtype",         "prepareThreshold", "tcpKeepAlive",
    "targetServerType",      "socketTimeout",      "loginTimeout",     "loggerLevel",
    "loadBalanceHosts",      "defaultRowFetchSize"};

constexpr std::array<std::string_view, 8> kPathParameters = {"passfile",  "service",      "sslcert",
                                                             "sslkey",    "sslrootcert",  "sslcrl",
                                                             "sslcrldir", "sslkeylogfile"};

std::string FromJdbc(std::string_view url) {
  const std::pair<std::string_view, std::string_view> halves =
      absl::StrSplit(url, absl::MaxSplits('?', 1));
  std::vector<std::string> parameters;
  for (const std::string_view parameter : absl::StrSplit(halves.second, '&', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(parameter, absl::MaxSplits('=', 1));
    const std::string_view name = parts.first;
    const std::string value = absl::StrReplaceAll(parts.second, {{"+", "%20"}, {"=", "%3D"}});
    if (name == "ssl") {
      // The Java driver verifies the server. An sslmode beside it comes later, and wins.
      if (value != "false") parameters.insert(parameters.begin(), "sslmode=verify-full");
    } else if (name == "currentSchema") {
      parameters.push_back("options=-csearch_path%3D" + value);
    } else if (name == "ApplicationName") {
      parameters.push_back("application_name=" + value);
    } else if (name == "connectTimeout") {
      parameters.push_back("connect_timeout=" + value);
    } else if (!std::ranges::contains(kIgnoredJdbcParameters, name)) {
      parameters.push_back(absl::StrCat(name, "=", value));
    }
  }
  std::string_view place = absl::StripPrefix(halves.first, "postgresql:");
  const bool has_host = absl::ConsumePrefix(&place, "//");
  return absl::StrCat("postgresql://", has_host ? "" : "localhost/", place,
                      parameters.empty() ? "" : "?", absl::StrJoin(parameters, "&"));
}

// libpq ends the password at the first '@' or '/', and would then show the rest as a host name.
bool PasswordIsCutShort(std::string_view url) {
  const size_t start = url.find("://");
  if (start == std::string_view::npos) return false;
  url.remove_prefix(start + 3);
  // Only a '?' after the first '@' or '/' begins the parameters, which may hold an '@' of their
  // own.
  url = url.substr(0, url.find('?', url.find_first_of("@/")));
  const size_t at = url.rfind('@');
  return at != std::string_view::npos && url.find_first_of("@/") < at;
}

std::map<std::string, std::string> ParametersOf(const config::Deferred& url) {
  std::map<std::string, std::string> parameters;
  PQconninfoOption* parsed =
      PQconninfoParse(ToLibpqUrl(url.Get().value_or("")).value_or("").c_str(), nullptr);
  for (const PQconninfoOption* option = parsed; option != nullptr && option->keyword != nullptr;
       ++option) {
    if (option->val != nullptr) parameters[option->keyword] = option->val;
  }
  PQconninfoFree(parsed);
  return parameters;
}

}  // namespace

absl::StatusOr<std::string> ToLibpqUrl(std::string_view url) {
  url = absl::StripAsciiWhitespace(url);
  if (url.empty()) return BadData("is empty; write postgresql://user@host:5432/database");
  std::string libpq =
      url.starts_with("jdbc:postgresql:") ? FromJdbc(url.substr(5)) : std::string(url);
  if (PasswordIsCutShort(libpq)) {
    return BadData(
        "write '@' and '/' in a user or password as %40 and %2F, or use the password key");
  }
  char* error = nullptr;
  PQconninfoOption* parsed = PQconninfoParse(libpq.c_str(), &error);
  const std::string_view cause = error != nullptr ? error : "";
  // Of libpq's messages, only this one cannot quote a password, unless that is a parameter too.
  const std::string hint =
      cause.starts_with("invalid URI query parameter")
          ? (libpq.contains("password=")
                 ? " (a parameter is not libpq's; an & in a password is written %26)"
                 : absl::StrCat(" (", absl::StripAsciiWhitespace(cause), ")"))
      : cause.starts_with("invalid percent") ? " (a plain % is written %25)"
                                             : "";
  const bool ok = parsed != nullptr;
  PQconninfoFree(parsed);
  PQfreemem(error);
  if (!ok)
    return BadData("not a Postgres URL", hint, "; write postgresql://user@host:5432/database");
  return libpq;
}

config::Type<config::Deferred> UrlType() {
  const config::Type<config::Deferred> url =
      config::DeferredUrl([](std::string_view text) { return ToLibpqUrl(text).status(); });
  return {config::Exposed(ConnectionExposure(), url).shape, [url](const config::Field& field) {
            std::optional<config::Deferred> parsed = url.parse(field);
            if (!parsed) return parsed;
            for (const auto& [name, value] : ParametersOf(*parsed)) {
              const bool is_path =
                  std::ranges::contains(kPathParameters, name) && value != "system";
              if (is_path && !field.MayOpen(value)) parsed.reset();
            }
            return parsed;
          }};
}

std::optional<std::string> RoleOf(const Settings& settings) {
  if (settings.user) return settings.user->Get().value_or("");
  const std::map<std::string, std::string> parameters = ParametersOf(settings.url);
  const auto role = parameters.find("user");
  return role != parameters.end() ? std::optional(role->second) : std::nullopt;
}

void DeclareSettings(config::Options& options, Settings& settings) {
  options.Add("url", settings.url, UrlType(), config::Required(),
              "A libpq connection string or a `jdbc:postgresql:` URL. With several hosts, the one "
              "that takes writes is used.");
  options.Add("user", settings.user, config::Plain(config::DeferredText()),
              config::Unset("the URL's"), "The role.");
  options.Add("password", settings.password, config::Secret(config::DeferredText()),
              config::Unset("the URL's"), "Its password.");
  options.Add("timeout", settings.timeout, config::Duration(absl::Seconds(1), absl::Hours(24)),
              config::Default("60s"),
              "How long the server may stay silent before the connection is dropped and the batch "
              "is tried again, smaller.");
}

}  // namespace oncesink::postgres
