#pragma once

#include <atomic>
#include <memory>

#include "absl/functional/function_ref.h"
#include "clients/kafka/client.h"
#include "connector/source/source.h"

namespace oncesink {

class KafkaCluster final : public Cluster {
 public:
  static absl::StatusOr<std::unique_ptr<KafkaCluster>> Create(const kafka::Properties& properties,
                                                              const Log& log);

  absl::StatusOr<std::vector<std::string>> ListTopics() override;
  absl::StatusOr<std::vector<Topic>> Describe(absl::Span<const std::string> topics) override;
  absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition> partitions, Edge edge) override;
  absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition> partitions,
                                    absl::Time time) override;
  absl::StatusOr<Offsets> GroupOffsets(const std::string& group,
                                       absl::Span<const Partition> partitions) override;
  absl::StatusOr<int> CountForeignMembers(const std::string& group) override;

  // Fails the current calls and all later ones.
  void Interrupt() { interrupted_ = true; }

 private:
  using Metadata =
      std::unique_ptr<const rd_kafka_metadata_t, kafka::Destroyer<rd_kafka_metadata_destroy>>;
  using Send = absl::FunctionRef<void(rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>;

  absl::StatusOr<kafka::Event> Ask(rd_kafka_admin_op_t operation, Send send);
  absl::StatusOr<Offsets> ListOffsets(absl::Span<const Partition> partitions, int64_t what,
                                      bool committed);
  absl::Status FindStandIn();
  absl::StatusOr<Metadata> AskForMetadata(bool all_topics);
  absl::Status Failure(rd_kafka_resp_err_t code, std::string_view about = "");

  std::unique_ptr<kafka::Client> client_;
  std::string client_id_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> knows_controller_ = false;
  std::atomic<int32_t> stand_in_ = -1;  // The broker to ask where there is no controller.
};

}  // namespace oncesink
