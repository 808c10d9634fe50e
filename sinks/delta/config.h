#pragma once

#include <string>

#include "sinks/lake/config.h"

namespace oncesink::delta_sink {

// The config's `sink` object.
struct Config {
  lake::Config shared = {
      .has_text_partitions = true,
      .reserved_names = {"_change_type", "_commit_version", "_commit_timestamp"}};
  std::string path;
};

void DeclareConfig(config::Options& options, Config& config);
void CheckConfig(const config::Options& options, Config& config);

}  // namespace oncesink::delta_sink
