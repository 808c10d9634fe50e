#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/container/node_hash_map.h"
#include "idempotency/ledger/kafka_ledger.h"
#include "sinks/kafka/config.h"
#include "sinks/sink.h"

namespace oncesink::kafka_sink {

// Finds the topic that a record goes to. Used by one thread at a time.
class Destinations {
 public:
  Destinations(const Config& config, const SinkContext& context, KafkaLedger& ledger)
      : config_(config), context_(context), ledger_(ledger) {}

  // What can be known of the destinations of these topics. Returns notes. Before a run, it
  // creates those that it should.
  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics);

  // Bad data if the record's content names a topic that cannot be written. Good until Refresh.
  absl::StatusOr<const kafka::TopicSettings*> For(const Record& record);

  // Between batches: forgets what may have changed.
  void Refresh();

 private:
  using Entry = absl::StatusOr<kafka::TopicSettings>;

  absl::StatusOr<std::optional<kafka::TopicSettings>> Find(const std::string& name);
  Entry Look(const std::string& name);
  Entry Create(const std::string& name);
  bool MayReturn(const std::string& name);
  absl::StatusOr<bool> IsSourceCluster(kafka::Admin& destination) const;

  const Config& config_;
  const SinkContext& context_;
  KafkaLedger& ledger_;
  bool knows_other_cluster_ = false;
  absl::node_hash_map<std::string, Entry> known_;
  absl::Duration known_since_;
  std::string name_;
  // The topics that have been there, and for those that are gone, when to believe it.
  std::map<std::string, std::optional<absl::Duration>> doubted_until_;
};

}  // namespace oncesink::kafka_sink
