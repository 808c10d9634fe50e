#pragma once

#include <vector>

#include "sinks/clickhouse/clickhouse.h"
#include "sinks/delta/delta.h"
#include "sinks/http/http.h"
#include "sinks/iceberg/iceberg.h"
#include "sinks/kafka/kafka.h"
#include "sinks/opensearch/opensearch.h"
#include "sinks/postgres/postgres.h"
#include "sinks/redis/redis.h"
#include "sinks/sink_type.h"

namespace oncesink::cli {

// Returns every kind of sink that the worker knows.
inline std::vector<SinkType> BuiltInSinks() {
  return {postgres_sink::Type(),
          redis_sink::Type(),
          kafka_sink::Type(),
          http_sink::Type(),
          clickhouse_sink::Type(),
          opensearch_sink::Type(),
          opensearch_sink::ElasticsearchType(),
          iceberg_sink::Type(),
          delta_sink::Type()};
}

}  // namespace oncesink::cli
