#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "base/status.h"
#include "config/options.h"

namespace oncesink::postgres {

// How to reach a Postgres server.
struct Settings {
  config::Deferred url;
  std::optional<config::Deferred> user;
  std::optional<config::Deferred> password;
  absl::Duration timeout = absl::Seconds(60);
};

config::Type<config::Deferred> UrlType();
void DeclareSettings(config::Options& options, Settings& settings);

// Returns the role that the settings name, if they name one.
std::optional<std::string> RoleOf(const Settings& settings);

// Returns a libpq or jdbc:postgresql: URL as libpq takes it. An error never repeats the URL.
absl::StatusOr<std::string> ToLibpqUrl(std::string_view url);

}  // namespace oncesink::postgres
