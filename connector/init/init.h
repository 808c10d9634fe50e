// Writes a first config from a look at a topic, and at the table that it is meant for.
#pragma once

#include <string>
#include <vector>

#include "connector/config.h"

namespace oncesink::init {

struct Request {
  std::string brokers;
  std::string topic;
  std::string sink;
  std::string table;  // These two may be empty.
  std::string registry;
  std::vector<std::string> kafka;  // Each is KEY=VALUE.
};

struct Result {
  std::string worker_file;
  std::vector<std::string> notes;  // What to do or to know before it is run.
};

// It changes nothing on any server. It sets the variables that the file refers to in this process,
// so no other thread may exist yet.
absl::StatusOr<Result> WriteWorkerFile(const Request& request, absl::Span<const SinkType> sinks);

}  // namespace oncesink::init
