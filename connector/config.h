#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/regex.h"
#include "clients/kafka/settings.h"
#include "connector/api_config.h"
#include "dedup/config.h"
#include "record/decoder.h"
#include "record/filter.h"
#include "record/formats/registry_client.h"
#include "record/transform/config.h"
#include "sinks/sink_type.h"

namespace oncesink {

// A place in a log, as `start` and `offsets reset --to` name it.
struct LogPlace {
  enum class Kind { kEarliest, kLatest, kTime, kGroup, kOffset };

  static absl::StatusOr<LogPlace> Parse(std::string_view text);

  Kind kind = Kind::kEarliest;
  absl::Time time;
  std::string group;
  NextOffset offset{};
};

// One connector's config, parsed and with its defaults. docs/configuration.md describes each key.
struct ConnectorConfig {
  std::string name;
  std::vector<std::string> topics;  // In order.
  std::optional<Regex> topics_regex;
  std::string group;
  std::optional<LogPlace> start;
  int64_t tasks = 1;
  kafka::Properties kafka;  // These two are with the worker's.
  aws::Settings aws;
  DecoderConfig format;
  std::optional<RegistryConfig> registry;
  Filter filter;
  transform::Config transform;
  DedupConfig dedup;
  std::optional<absl::Duration> compact_every;  // It is also the batch's linger.
  std::vector<Selector> compact_by;
  BatchLimits batch;
  RejectPolicy rejects;
  absl::Duration retry_timeout = absl::InfiniteDuration();
  std::string error_topic;
  absl::Duration letter_retention = absl::InfiniteDuration();
  LedgerConfig ledger;
  bool ledger_in_postgres = false;
  SinkConfig sink;

  config::Node written;
  std::string command_target = "FILE";  // How a command line names this connector.

  SinkContext ContextForSink(bool only_checking) const;
  std::unique_ptr<Sink> MakeSink(bool only_checking = false) const {
    return sink.make(ContextForSink(only_checking));
  }
  // Returns the topics for Sink::Check, as the steps rename them.
  std::vector<std::string> TopicsAtSink(absl::Span<const std::string> read) const;
  // Returns how many of the `tasks` connections share a task loop, and so a scope. Partitions that
  // are scopes of their own need not wait for each other's commits, and get several loops instead.
  int64_t lanes_per_task() const {
    return sink.writes_side_by_side && dedup.sharing() != ScopeKind::kPartition ? tasks : 1;
  }
  int64_t task_loops() const { return tasks / lanes_per_task(); }
  // Returns whether a scope's old owner goes on while the new one loads its IDs. One that stages
  // would lose all that it had staged when it was fenced.
  bool preloads_ids() const { return dedup.enabled() && !sink.stages; }
  // Returns whether the connector reads a topic of this name, should there be one.
  bool Reads(const std::string& topic) const;
  // Returns a failure's text, with FILE filled in wherever it suggests a command.
  std::string Explain(const absl::Status& failure) const;
};

inline constexpr std::string_view kClusterTopicPrefix = "oncesink-cluster-";

// A worker's whole file, parsed.
struct WorkerConfig {
  kafka::Properties kafka;
  aws::Settings aws;
  std::optional<api::Config> api;
  std::string cluster;  // Empty if the file is the only source of connectors.
  config::Allowance allowance;
  std::vector<ConnectorConfig> connectors;
};

// Returns nothing if there are problems, all of which are added to `problems`.
std::optional<WorkerConfig> ParseWorkerConfig(std::string_view text,
                                              absl::Span<const SinkType> sinks,
                                              config::Problems& problems);

// Does the same for one connector that has come through the API.
std::optional<ConnectorConfig> ParseSentConnector(const config::Node& written,
                                                  const WorkerConfig& worker,
                                                  absl::Span<const SinkType> sinks,
                                                  config::Problems& problems);

// Returns a connector's keys, without its sink's.
std::vector<config::Key> ConnectorKeys();
std::string ConfigSchema(absl::Span<const SinkType> sinks);
std::string ConfigReference(absl::Span<const SinkType> sinks);

}  // namespace oncesink
