#include "sinks/postgres/config.h"

#include "sinks/postgres/names.h"

namespace oncesink::postgres_sink {

void DeclareConfig(config::Options& options, Config& config) {
  options.Add("type", std::ignore, config::Word({"postgres"}), config::Required(),
              "See [the Postgres sink](postgres.md).");
  postgres::DeclareSettings(options, config.server);
  table::DeclareTables(options, kPostgresRules, config.tables);
}

void CheckConfig(const config::Options& options, Config& config) {
  table::CheckTables(options, config.tables);
}

}  // namespace oncesink::postgres_sink
