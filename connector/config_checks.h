// The rules that span several keys of a config, and the defaults that depend on other keys.
#pragma once

#include "connector/config.h"

namespace oncesink {

void CheckKafka(const config::Options& options, const kafka::Properties& properties);
void FinishConnector(const config::Options& options, ConnectorConfig& c);
void CheckDistinct(const config::Options& options, absl::Span<const ConnectorConfig> connectors);

}  // namespace oncesink
