#pragma once

#include <memory>

#include "connector/config.h"
#include "connector/source/kafka_cluster.h"

namespace oncesink {

// The clients that one command or request uses for one connector.
struct Clients {
  static absl::StatusOr<Clients> For(const ConnectorConfig& config, bool only_checking = false) {
    ASSIGN_OR_RETURN(auto cluster, KafkaCluster::Create(config.kafka, Log(config.name)));
    return Clients{std::move(cluster), config.MakeSink(only_checking)};
  }

  std::unique_ptr<KafkaCluster> cluster;
  std::unique_ptr<Sink> sink;
};

}  // namespace oncesink
