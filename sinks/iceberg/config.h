#pragma once

#include <string>
#include <vector>

#include "clients/http/client.h"
#include "sinks/lake/config.h"

namespace oncesink::iceberg_sink {

// A table's place in its catalog.
struct TableId {
  std::vector<std::string> space;  // The levels of its namespace.
  std::string name;
  // The config is the worker's own, so the catalog may name folders of this machine.
  bool is_trusted = false;
};

// The config's `sink` object.
struct Config {
  lake::Config shared = {.reserved_names = {"_file", "_pos", "_deleted", "_partition", "_spec_id",
                                            "_row_id", "_last_updated_sequence_number",
                                            "_change_type", "_change_ordinal",
                                            "_commit_snapshot_id"}};
  http::Server catalog;
  std::string warehouse;
  TableId table;
  bool borrows_keys = false;
  std::string ledger_path;

  config::Node written;
  config::Exposure exposure;
};

void DeclareConfig(config::Options& options, Config& config);
void CheckConfig(const config::Options& options, Config& config);

}  // namespace oncesink::iceberg_sink
