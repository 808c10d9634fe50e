// The rules that span several keys of a config, and the defaults that depend on other keys.
#pragma once

#include "connector/config.h"

namespace oncesink {

void CheckKafka(const config::Options& options, const kafka::Properties& properties);
void FinishConnector(const config::Options& options, ConnectorConfig& c);
void CheckWorker(const config::Options& options, const WorkerConfig& worker);

// Returns the key in which two connectors agree and must not, if there is one.
std::optional<std::string_view> FindClash(const ConnectorConfig& a, const ConnectorConfig& b);

std::string DefaultGroupOf(std::string_view connector);

}  // namespace oncesink
