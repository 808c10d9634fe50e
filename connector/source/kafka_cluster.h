#pragma once

#include <atomic>
#include <memory>

#include "clients/kafka/admin.h"
#include "connector/source/source.h"

namespace oncesink {

// Puts a task's questions to real brokers.
class KafkaCluster final : public Cluster {
 public:
  static absl::StatusOr<std::unique_ptr<KafkaCluster>> Create(const kafka::Properties& properties,
                                                              const Log& log);
  // Shares its connections with the others that have the same properties.
  static absl::StatusOr<std::unique_ptr<KafkaCluster>> CreateOnSharedHandle(
      const kafka::Properties& properties);

  absl::StatusOr<std::vector<std::string>> ListTopics() override { return admin_->ListTopics(); }
  absl::StatusOr<std::vector<Topic>> Describe(absl::Span<const std::string> topics) override {
    return admin_->Describe(topics);
  }
  absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition> partitions, Edge edge) override {
    return admin_->OffsetsAt(partitions, edge);
  }
  absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition> partitions,
                                    absl::Time time) override {
    return admin_->OffsetsAt(partitions, time);
  }
  absl::StatusOr<Offsets> GroupOffsets(const std::string& group,
                                       absl::Span<const Partition> partitions) override;
  absl::StatusOr<Members> CountMembers(const std::string& group) override;
  absl::StatusOr<bool> MembersSubscribeAlike(const std::string& group) override;

  absl::StatusOr<std::optional<StopNote>> FindStopNote(const std::string& group,
                                                       absl::Span<const Partition> partitions);

  const kafka::Client& client() const { return admin_->client(); }

  // Fails the current calls and all later ones.
  void Interrupt() { interrupted_ = true; }

 private:
  static std::unique_ptr<KafkaCluster> On(std::shared_ptr<kafka::Client> client,
                                          const kafka::Properties& properties);

  absl::StatusOr<std::unique_ptr<kafka::Admin>> AdminFor(const std::string& group);
  absl::Status ForEachCommitted(const std::string& group, absl::Span<const Partition> partitions,
                                absl::FunctionRef<void(const rd_kafka_topic_partition_t&)> visit);

  std::atomic<bool> interrupted_ = false;
  std::unique_ptr<kafka::Admin> admin_;
  kafka::Properties properties_;
};

}  // namespace oncesink
