#pragma once

#include <string>
#include <vector>

#include "connector/import/connect_config.h"

namespace oncesink {

// A translated config, and what could not be translated.
struct Imported {
  std::string worker_file;
  // Each as "key: text". None repeats a value, which may be a password.
  std::vector<std::string> not_carried;
  std::vector<std::string> notes;
};

// Translates the config of a sink that docs/from-connect.md lists. It is bad data for any other.
absl::StatusOr<Imported> ImportSink(ConnectConfig keys);

}  // namespace oncesink
