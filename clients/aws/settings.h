#pragma once

#include <optional>
#include <string>

#include "config/options.h"

namespace oncesink::aws {

// The config's `aws` object. What it leaves out comes from AWS's usual variables and files.
struct Settings {
  // Fills in what is left out here. The three parts of a key are taken only together.
  void Inherit(const Settings& outer);

  // These two let settings travel among Kafka's properties. Each name begins with "aws.".
  config::Map<config::Deferred> ToMap() const;
  static Settings FromMap(const config::Map<config::Deferred>& map);

  std::optional<config::Deferred> region;
  std::optional<config::Deferred> access_key_id;
  std::optional<config::Deferred> secret_access_key;
  std::optional<config::Deferred> session_token;
  std::optional<config::Deferred> role_arn;
  std::optional<bool> instance_role;
  // It has come through the API, and may use no credentials of the worker's machine.
  bool is_confined = false;
};

void DeclareSettings(config::Options& options, Settings& settings);
config::Type<Settings> SettingsType();

}  // namespace oncesink::aws
