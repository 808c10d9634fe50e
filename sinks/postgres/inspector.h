#pragma once

#include <set>
#include <string>
#include <vector>

#include "sinks/postgres/encoder.h"
#include "sinks/postgres/target_cache.h"

namespace oncesink::postgres_sink {

// Does Sink::Check and Sink::Preview, which look at the tables and change nothing. One thread at a
// time uses it.
class Inspector {
 public:
  Inspector(const table::Tables& config, const SinkContext& context, postgres::Connection& db,
            TargetCache& targets)
      : tables_config_(config),
        context_(context),
        db_(db),
        targets_(targets),
        encoder_(config, context) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics);
  absl::StatusOr<std::string> Preview(const Record& record);

 private:
  using Route = table::Route;

  absl::StatusOr<std::vector<std::string>> CheckOne(const Route& route);
  absl::StatusOr<SharedDefinition> Look(const Route& route, TargetCache::Records records,
                                        std::string& ddl);
  absl::StatusOr<std::string> PreviewRow(const Route& route, const Record& record);

  const table::Tables& tables_config_;
  const SinkContext& context_;
  postgres::Connection& db_;
  TargetCache& targets_;
  Encoder encoder_;
  std::set<std::string> previewed_ddl_;
};

}  // namespace oncesink::postgres_sink
