#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "clients/tls.h"
#include "config/options.h"

namespace oncesink::http {

enum class Version { kAuto, kHttp1, kHttp2 };

// How to reach a server.
struct Settings {
  absl::Duration timeout = absl::Seconds(30);
  TlsFiles tls;
  bool verifies_tls = true;
  std::optional<std::string> proxy;  // Empty for none; by default the environment's.
  Version version = Version::kAuto;
};

void DeclareSettings(config::Options& options, Settings& settings);

// How requests log in. The type decides which of the members apply.
struct Auth {
  enum class Type { kNone, kBasic, kBearer, kOauth2, kAwsSigV4, kApiKey };

  Type type = Type::kNone;
  config::Deferred user, password;
  config::Deferred token, api_key;
  config::Deferred token_url, client_id, client_secret;
  std::string scope, audience;
  bool credentials_in_body = false;
  std::string region, service;
};

void DeclareAuth(config::Options& options, Auth& auth);
config::Type<Auth> AuthType();

// Returns the scheme, host and port of an http or https URL: the part that holds no secret, and so
// may be shown. An error never repeats the URL.
absl::StatusOr<std::string> OriginOf(std::string_view url);

// Leaves only letters, digits and -._~ as they are.
void AppendPercentEncoded(std::string_view bytes, std::string& out);
inline std::string PercentEncoded(std::string_view bytes) {
  std::string out;
  AppendPercentEncoded(bytes, out);
  return out;
}

// Checks a header's name that a config gives.
absl::Status CheckHeaderName(std::string_view name);

// Returns whether a header can hold these bytes.
bool IsHeaderText(std::string_view text);

}  // namespace oncesink::http
