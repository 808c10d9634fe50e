#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "clients/tls.h"
#include "config/options.h"

namespace oncesink::api {

// Where the API listens.
struct Address {
  // Reads "host:port", "[::1]:port", ":port" for every interface, or a port alone for loopback.
  static absl::StatusOr<Address> Parse(std::string_view text);

  std::string host;
  int port = 0;
};

// These take a host with no brackets and no port.
bool IsIpAddress(const std::string& host);
bool IsLoopback(const std::string& host);

// The config's `api` object.
struct Config {
  Address listen;
  std::optional<config::Deferred> token;
  bool allows_anonymous = false;
  TlsFiles tls;
};

void DeclareConfig(config::Options& options, Config& config);
config::Type<Config> ConfigType();

}  // namespace oncesink::api
