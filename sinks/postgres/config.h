#pragma once

#include "clients/postgres/settings.h"
#include "config/options.h"
#include "sinks/table/config.h"

namespace oncesink::postgres_sink {

using table::Mode;
using table::OnNoRows;
using table::OnUnknownField;
using table::TableConfig;

// The config's `sink` object.
struct Config {
  postgres::Settings server;
  table::Tables tables;
};

void DeclareConfig(config::Options& options, Config& config);
void CheckConfig(const config::Options& options, Config& config);

}  // namespace oncesink::postgres_sink
