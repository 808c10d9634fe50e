#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/container/node_hash_map.h"
#include "idempotency/ledger/kafka_ledger.h"
#include "sinks/context.h"
#include "sinks/kafka/config.h"

namespace oncesink::kafka_sink {

// Looks up, checks and creates the topics that records go to. One thread at a time uses it.
class Destinations {
 public:
  Destinations(const Config& config, const SinkContext& context, KafkaLedger& ledger)
      : config_(config), context_(context), ledger_(ledger) {}

  // What can be known of the destinations of these topics. Returns notes. Before a run, it
  // creates those that it should.
  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics);

  // It is bad data if a record's content has named a topic that cannot be written. The result is
  // good until Refresh.
  absl::StatusOr<const kafka::TopicSettings*> SettingsOf(std::string_view topic);

  // Forgets what may have changed. It is called between batches.
  void Refresh();

 private:
  using Entry = absl::StatusOr<kafka::TopicSettings>;

  absl::StatusOr<std::optional<kafka::TopicSettings>> Find(const std::string& name);
  Entry Look(const std::string& name);
  Entry Create(const std::string& name);
  bool IsNamedByRecords() const;
  bool MayReturn(const std::string& name);
  absl::StatusOr<bool> IsSourceCluster(kafka::Admin& destination) const;

  const Config& config_;
  const SinkContext& context_;
  KafkaLedger& ledger_;
  bool knows_other_cluster_ = false;
  absl::node_hash_map<std::string, Entry> known_;
  absl::Duration known_since_;
  // The topics that have been there, and for those that are gone, when to believe it.
  std::map<std::string, std::optional<absl::Duration>> doubted_until_;
};

}  // namespace oncesink::kafka_sink
