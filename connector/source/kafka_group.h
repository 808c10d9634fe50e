#pragma once

#include <functional>
#include <memory>
#include <set>

#include "clients/kafka/client.h"
#include "connector/config.h"
#include "connector/source/source.h"

namespace oncesink {

// A group member that fetches nothing.
class KafkaGroup final : public Group {
 public:
  // `wake` is called, from any thread, when Poll has something to do. The more tasks the worker
  // has, the less often each sends a heartbeat.
  KafkaGroup(const ConnectorConfig& config, int task, int64_t tasks_in_worker,
             std::function<void()> wake);
  ~KafkaGroup() override { Leave(); }

  absl::Status Subscribe(absl::Span<const std::string> topics) override;
  absl::StatusOr<std::optional<std::vector<Partition>>> Poll() override;
  bool deals_in_turn() const override { return deals_in_turn_; }
  void Mirror(absl::Span<const Position> positions) override;
  void LeaveNote(const StopNote& note, absl::Span<const Position> positions) override;

 private:
  void OnRebalance(rd_kafka_resp_err_t event, const rd_kafka_topic_partition_list_t* partitions);
  absl::Status OnError(const rd_kafka_message_t& message);
  void Leave();

  kafka::Client::Setup setup_;
  bool deals_in_turn_ = false;
  std::unique_ptr<kafka::Client> client_;
  std::vector<std::string> topics_;
  std::set<Partition> given_;
  bool changed_ = false;
  bool knows_brokers_age_ = false;
  std::string last_warning_;
};

}  // namespace oncesink
