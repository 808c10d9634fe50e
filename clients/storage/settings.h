#pragma once

#include <optional>
#include <string>

#include "clients/http/settings.h"
#include "config/options.h"

namespace oncesink::storage {

// The config's `s3` object.
struct S3Settings {
  std::optional<config::Deferred> endpoint;
  std::optional<bool> path_style;
  http::Settings http;
};

void DeclareS3(config::Options& options, S3Settings& settings);

// It takes s3://bucket/key or a folder, and gives a location with no slash at its end.
config::Type<std::string> LocationType();

}  // namespace oncesink::storage
