#pragma once

#include <optional>

#include "clients/kafka/settings.h"
#include "config/options.h"
#include "record/template.h"
#include "sinks/context.h"

namespace oncesink::kafka_sink {

// The config's `sink` object.
struct Config {
  Template topic;
  std::optional<Template> key;
  std::optional<Template> value;
  kafka::Properties kafka;
  bool create = false;
  std::optional<int64_t> partitions;

  bool names_a_cluster() const {
    return kafka.contains("bootstrap.servers") || kafka.contains("metadata.broker.list");
  }
  // Returns the destination's properties, given the source's.
  kafka::Properties PropertiesBeside(const SinkContext& source) const;
};

void DeclareConfig(config::Options& options, Config& config);
void CheckConfig(const config::Options& options, Config& config);

}  // namespace oncesink::kafka_sink
