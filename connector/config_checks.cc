#include "connector/config_checks.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace oncesink {
namespace {

using config::Options;

constexpr size_t kLongestClusterName = 200;

void CheckLedger(const Options& options, const ConnectorConfig& c) {
  if (c.ledger.prefix.size() > 63) options.Fail("ledger.prefix", "must be at most 63 bytes");
  if (options.Parsed("sink") && !c.sink.has_standalone_ledger) {
    for (const char* key : {"ledger.type", "ledger.url"}) {
      if (options.Has(key))
        options.Fail(key,
                     "is only for the HTTP sink, Redis Cluster, ClickHouse and OpenSearch; this "
                     "one holds its own ledger");
    }
  } else if (options.Parsed("ledger.type") && c.ledger_in_postgres != options.Has("ledger.url")) {
    options.Fail("ledger.url", c.ledger_in_postgres ? "is required for type postgres"
                                                    : "has no meaning for type kafka");
  }
}

void FinishFormat(const Options& options, ConnectorConfig& c) {
  for (const auto& [key, format] :
       {std::pair{"format.key", c.format.key}, {"format.value", c.format.value}}) {
    if (format >= Format::kAvro && !options.Has("schema_registry"))
      options.Fail(key, "needs schema_registry.url");
  }
  for (const Selector& field : c.format.json_fields) {
    if (field.root() != Selector::Root::kValue && field.root() != Selector::Root::kKey)
      options.Fail("format.json_fields",
                   absl::StrCat(field.text(), " must start with value or key"));
  }
  std::ranges::stable_sort(c.format.json_fields, {}, &Selector::depth);
  c.format.debezium.passes_markers_on = c.sink.forwards_records;
  c.dedup.json_fields = c.format.json_fields;
  if (options.Parsed("unavailable_value") && c.format.debezium.unavailable_value.empty())
    options.Fail("unavailable_value", "must not be empty");
  if (options.Has("envelope") && !options.Parsed("envelope")) return;
  if (std::ranges::contains(c.dedup.id, Selector::Root::kIdentity, &Selector::root)) {
    if (c.format.envelope == EnvelopeKind::kNone)
      options.Fail("dedup.id", "auto needs an envelope: debezium or cloudevents");
    if (!options.Has("dedup.on_missing_id")) c.dedup.on_missing_id = OnMissingId::kPass;
  }
  if (c.format.envelope != EnvelopeKind::kDebezium) {
    for (const char* key : {"on_delete", "on_truncate"}) {
      if (options.Has(key)) options.Fail(key, "has no effect unless envelope is debezium");
    }
    for (const auto& [key, problem] : c.sink.problems_unless_replica)
      options.Fail("sink." + key, problem);
    return;
  }
  if (IsScalar(c.format.value))
    options.Fail("format.value", "cannot read the fields of a change event");
  // A replica cannot have gaps.
  if (!options.Has("errors.on_reject")) c.rejects.stop = true;
}

void FinishBatch(const Options& options, ConnectorConfig& c) {
  BatchLimits defaults = c.sink.batch;
  if (!options.Has("batch.max_bytes")) c.batch.max_bytes = defaults.max_bytes;
  if (c.compact_every) {
    if (options.Has("batch.linger"))
      options.Fail("batch.linger", "compact.every takes its place; remove it");
    defaults.linger = *c.compact_every;
    // Only memory ends the holding early.
    defaults.max_records = c.batch.max_bytes / static_cast<int64_t>(sizeof(Arrival)) + 1;
  }
  if (!options.Has("batch.max_records")) c.batch.max_records = defaults.max_records;
  if (!options.Has("batch.linger")) c.batch.linger = defaults.linger;
}

}  // namespace

void CheckKafka(const Options& options, const kafka::Properties& properties) {
  if (kafka::BrokersOf(properties).empty()) {
    options.Fail("kafka.bootstrap.servers", "is required, here or at the top of the file");
  }
  if (!absl::EqualsIgnoreCase(kafka::PropertyOr(properties, "group.protocol", ""), "consumer"))
    return;
  for (const char* name :
       {"session.timeout.ms", "heartbeat.interval.ms", "partition.assignment.strategy"}) {
    if (properties.contains(name)) {
      options.Fail(absl::StrCat("kafka.", name),
                   "the broker decides this when group.protocol is consumer; remove it");
    }
  }
}

void FinishConnector(const Options& options, ConnectorConfig& c) {
  if (options.Has("topics") == options.Has("topics_regex"))
    options.Fail("topics", "set exactly one of topics and topics_regex");
  if (c.topics_regex && c.dedup.sharing() == ScopeKind::kConnector) {
    options.Fail("dedup.scope", "connector needs a fixed list of topics, not topics_regex");
  }
  if (std::ranges::contains(c.topics, c.error_topic))
    options.Fail(
        "errors.topic",
        "is one of the connector's own topics, so each dead letter would come back without end");
  if (c.error_topic.starts_with(LedgerTopicPrefix(c.ledger)) || c.error_topic.starts_with("__") ||
      c.error_topic.starts_with(kClusterTopicPrefix))
    options.Fail("errors.topic", "is a name that is kept for Kafka itself or for a ledger");
  CheckLedger(options, c);
  FinishFormat(options, c);

  std::ranges::sort(c.topics);
  c.topics.erase(std::ranges::unique(c.topics).begin(), c.topics.end());
  if (c.group.empty()) c.group = DefaultGroupOf(c.name);
  if (c.ledger.name.empty()) c.ledger.name = c.name;
  FinishBatch(options, c);
}

std::string DefaultGroupOf(std::string_view connector) {
  return absl::StrCat("oncesink-", connector);
}

std::optional<std::string_view> FindClash(const ConnectorConfig& a, const ConnectorConfig& b) {
  if (a.name == b.name) return "name";
  if (a.group == b.group && kafka::BrokersOf(a.kafka) == kafka::BrokersOf(b.kafka)) return "group";
  if (a.ledger.name == b.ledger.name && a.ledger.prefix == b.ledger.prefix) return "ledger.name";
  return std::nullopt;
}

void CheckWorker(const Options& options, const WorkerConfig& worker) {
  const auto is_known = [&](std::string_view key) {
    return !options.Has(key) || options.Parsed(key);
  };
  if (!options.Has("cluster") && is_known("connectors") && worker.connectors.empty())
    options.Fail("connectors", options.Has("connectors") ? "must not be empty" : "is required");
  if (options.Has("cluster") && is_known("kafka") && kafka::BrokersOf(worker.kafka).empty())
    options.Fail("kafka.bootstrap.servers",
                 "is required with cluster.name, for the cluster's topic");
  if (worker.cluster.size() > kLongestClusterName)
    options.Fail("cluster.name", absl::StrCat("must be at most ", kLongestClusterName, " bytes"));

  for (size_t later = 1; later < worker.connectors.size(); ++later) {
    std::optional<std::string_view> key;
    for (size_t i = 0; i < later && !key; ++i)
      key = FindClash(worker.connectors[i], worker.connectors[later]);
    if (key)
      options.Fail(absl::StrCat("connectors[", later, "].", *key),
                   "an earlier connector has the same; each needs its own");
  }
}

}  // namespace oncesink
