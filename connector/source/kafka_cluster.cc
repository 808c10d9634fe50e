#include "connector/source/kafka_cluster.h"

namespace oncesink {

absl::StatusOr<std::unique_ptr<KafkaCluster>> KafkaCluster::Create(
    const kafka::Properties& properties, const Log& log) {
  auto cluster = std::make_unique<KafkaCluster>();
  ASSIGN_OR_RETURN(cluster->admin_, kafka::Admin::Create({properties, log}, cluster->interrupted_));
  cluster->client_id_ = kafka::PropertyOr(properties, "client.id", "oncesink");
  return cluster;
}

absl::StatusOr<Offsets> KafkaCluster::GroupOffsets(const std::string& group,
                                                   absl::Span<const Partition> partitions) {
  Offsets offsets;
  if (partitions.empty()) return offsets;
  kafka::PartitionList list;
  for (const Partition& partition : partitions) list.Add(partition);
  const Owned<rd_kafka_ListConsumerGroupOffsets_t, rd_kafka_ListConsumerGroupOffsets_destroy>
      request(rd_kafka_ListConsumerGroupOffsets_new(group.c_str(), list.get()));
  ASSIGN_OR_RETURN(
      const kafka::Event event,
      admin_->Ask(RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, [&](auto* options, auto* queue) {
        auto* one = request.get();
        rd_kafka_ListConsumerGroupOffsets(admin_->client().get(), &one, 1, options, queue);
      }));

  size_t count = 0;
  const rd_kafka_group_result_t* result =
      rd_kafka_ListConsumerGroupOffsets_result_groups(event.get(), &count)[0];
  if (const auto code = rd_kafka_error_code(rd_kafka_group_result_error(result)))
    return admin_->Failure(code, "group " + group);
  for (const rd_kafka_topic_partition_t& answer :
       kafka::Elements(rd_kafka_group_result_partitions(result))) {
    if (answer.err != RD_KAFKA_RESP_ERR_NO_ERROR)
      return admin_->Failure(answer.err, "group " + group);
    if (answer.offset >= 0) offsets[{answer.topic, answer.partition}] = NextOffset{answer.offset};
  }
  return offsets;
}

absl::StatusOr<Cluster::Members> KafkaCluster::CountMembers(const std::string& group) {
  ASSIGN_OR_RETURN(
      const kafka::Event event,
      admin_->Ask(RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, [&](auto* options, auto* queue) {
        const char* name = group.c_str();
        rd_kafka_DescribeConsumerGroups(admin_->client().get(), &name, 1, options, queue);
      }));
  size_t count = 0;
  const auto* described = rd_kafka_DescribeConsumerGroups_result_groups(event.get(), &count)[0];
  const rd_kafka_resp_err_t code =
      rd_kafka_error_code(rd_kafka_ConsumerGroupDescription_error(described));
  if (code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND) return Members();
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return admin_->Failure(code, "group " + group);
  Members members;
  for (size_t i = 0; i < rd_kafka_ConsumerGroupDescription_member_count(described); ++i) {
    const char* client = rd_kafka_MemberDescription_client_id(
        rd_kafka_ConsumerGroupDescription_member(described, i));
    ++(client == client_id_ ? members.workers : members.others);
  }
  return members;
}

}  // namespace oncesink
