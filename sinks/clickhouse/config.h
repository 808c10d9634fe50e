#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clients/http/client.h"
#include "sinks/table/config.h"

namespace oncesink::clickhouse_sink {

// The config's `sink` object.
struct Config {
  http::Server server;
  std::string database;
  std::optional<bool> uses_fences;
  std::vector<std::string> assume_delivered;
  std::vector<std::string> assume_missing;
  // Each has the mode upsert and `order_by` as its key. A Binding has the table's real ones.
  table::Tables tables;

  config::Node written;
  config::Exposure exposure;
};

void DeclareConfig(config::Options& options, Config& config);
void CheckConfig(const config::Options& options, Config& config);

}  // namespace oncesink::clickhouse_sink
