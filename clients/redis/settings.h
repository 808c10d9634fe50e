#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "base/status.h"
#include "clients/tls.h"
#include "config/options.h"

namespace oncesink::redis {

// How to reach a Redis server.
struct Settings {
  config::Deferred url;
  std::optional<config::Deferred> user;
  std::optional<config::Deferred> password;
  TlsFiles tls;
  absl::Duration timeout = absl::Seconds(10);
};

void DeclareSettings(config::Options& options, Settings& settings);
void CheckSettings(const config::Options& options, const Settings& settings);

// The parts of a Redis URL.
struct Address {
  // Reads redis://[[user]:password@]host[:port][/database], or the same with rediss://. An error
  // never repeats it.
  static absl::StatusOr<Address> Parse(std::string_view url);

  bool tls = false;
  std::string user;
  std::string password;
  std::string host;
  int port = 6379;
  int database = 0;
};

}  // namespace oncesink::redis
