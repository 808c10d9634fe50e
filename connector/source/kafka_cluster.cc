#include "connector/source/kafka_cluster.h"

#include <set>

#include "base/bytes.h"
#include "clients/kafka/shared_client.h"

namespace oncesink {
namespace {

constexpr int kListGroupsTimeoutMs = 2000;

// A member's metadata is a version, a count, and that many names, each after its length.
std::set<std::string_view> SubscriptionOf(const rd_kafka_group_member_info& member) {
  ByteReader in({static_cast<const char*>(member.member_metadata),
                 static_cast<size_t>(std::max(member.member_metadata_size, 0))});
  const auto number = [&](size_t bytes) {
    size_t sum = 0;
    for (const char byte : in.Take(bytes)) sum = sum << 8 | static_cast<uint8_t>(byte);
    return sum;
  };
  in.Take(2);
  std::set<std::string_view> topics;
  for (size_t count = number(4); count > 0 && in.ok(); --count) topics.insert(in.Take(number(2)));
  return topics;
}

}  // namespace

absl::StatusOr<std::unique_ptr<KafkaCluster>> KafkaCluster::Create(
    const kafka::Properties& properties, const Log& log) {
  ASSIGN_OR_RETURN(std::unique_ptr<kafka::Client> client, kafka::Client::Create({properties, log}));
  return On(std::move(client), properties);
}

absl::StatusOr<std::unique_ptr<KafkaCluster>> KafkaCluster::CreateOnSharedHandle(
    const kafka::Properties& properties) {
  ASSIGN_OR_RETURN(std::shared_ptr<kafka::Client> client, kafka::SharedClient(properties));
  return On(std::move(client), properties);
}

std::unique_ptr<KafkaCluster> KafkaCluster::On(std::shared_ptr<kafka::Client> client,
                                               const kafka::Properties& properties) {
  auto cluster = std::make_unique<KafkaCluster>();
  cluster->admin_ = std::make_unique<kafka::Admin>(std::move(client), cluster->interrupted_);
  cluster->properties_ = properties;
  return cluster;
}

// A handle that is kept would go on asking a former coordinator. Without a group.id, librdkafka
// also crashes when that broker says no. This handle never joins the group.
absl::StatusOr<std::unique_ptr<kafka::Admin>> KafkaCluster::AdminFor(const std::string& group) {
  return kafka::Admin::Create(
      {.properties = properties_, .log = Log(), .fixed = {{"group.id", group}}}, interrupted_);
}

absl::StatusOr<Offsets> KafkaCluster::GroupOffsets(const std::string& group,
                                                   absl::Span<const Partition> partitions) {
  Offsets offsets;
  RETURN_IF_ERROR(ForEachCommitted(group, partitions, [&](const rd_kafka_topic_partition_t& one) {
    offsets[{one.topic, one.partition}] = NextOffset{one.offset};
  }));
  return offsets;
}

absl::StatusOr<std::optional<StopNote>> KafkaCluster::FindStopNote(
    const std::string& group, absl::Span<const Partition> partitions) {
  std::optional<StopNote> newest;
  RETURN_IF_ERROR(ForEachCommitted(group, partitions, [&](const rd_kafka_topic_partition_t& one) {
    const std::optional<StopNote> note =
        StopNote::Unpack(kafka::BytesOf(one.metadata, one.metadata_size).value_or(""));
    if (note && (!newest || note->at_ms > newest->at_ms)) newest = note;
  }));
  return newest;
}

absl::Status KafkaCluster::ForEachCommitted(
    const std::string& group, absl::Span<const Partition> partitions,
    absl::FunctionRef<void(const rd_kafka_topic_partition_t&)> visit) {
  if (partitions.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::unique_ptr<kafka::Admin> admin, AdminFor(group));
  kafka::PartitionList list;
  for (const Partition& partition : partitions) list.Add(partition);
  const Owned<rd_kafka_ListConsumerGroupOffsets_t, rd_kafka_ListConsumerGroupOffsets_destroy>
      request(rd_kafka_ListConsumerGroupOffsets_new(group.c_str(), list.get()));
  ASSIGN_OR_RETURN(
      const kafka::Event event,
      admin->Ask(RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, [&](auto* options, auto* queue) {
        auto* one = request.get();
        rd_kafka_ListConsumerGroupOffsets(admin->client().get(), &one, 1, options, queue);
      }));

  size_t count = 0;
  const rd_kafka_group_result_t* result =
      rd_kafka_ListConsumerGroupOffsets_result_groups(event.get(), &count)[0];
  if (const auto code = rd_kafka_error_code(rd_kafka_group_result_error(result)))
    return admin->Failure(code, "group " + group);
  for (const rd_kafka_topic_partition_t& answer :
       kafka::Elements(rd_kafka_group_result_partitions(result))) {
    if (answer.err != RD_KAFKA_RESP_ERR_NO_ERROR)
      return admin->Failure(answer.err, "group " + group);
    if (answer.offset >= 0) visit(answer);
  }
  return absl::OkStatus();
}

absl::StatusOr<Cluster::Members> KafkaCluster::CountMembers(const std::string& group) {
  ASSIGN_OR_RETURN(const std::unique_ptr<kafka::Admin> admin, AdminFor(group));
  ASSIGN_OR_RETURN(
      const kafka::Event event,
      admin->Ask(RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, [&](auto* options, auto* queue) {
        const char* name = group.c_str();
        rd_kafka_DescribeConsumerGroups(admin->client().get(), &name, 1, options, queue);
      }));
  size_t count = 0;
  const auto* described = rd_kafka_DescribeConsumerGroups_result_groups(event.get(), &count)[0];
  const rd_kafka_resp_err_t code =
      rd_kafka_error_code(rd_kafka_ConsumerGroupDescription_error(described));
  if (code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND) return Members();
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return admin->Failure(code, "group " + group);
  const std::string our_client = kafka::PropertyOr(properties_, "client.id", "oncesink");
  Members members;
  for (size_t i = 0; i < rd_kafka_ConsumerGroupDescription_member_count(described); ++i) {
    const char* client = rd_kafka_MemberDescription_client_id(
        rd_kafka_ConsumerGroupDescription_member(described, i));
    ++(client == our_client ? members.workers : members.others);
  }
  return members;
}

// Only this older call gives the subscriptions.
absl::StatusOr<bool> KafkaCluster::MembersSubscribeAlike(const std::string& group) {
  const rd_kafka_group_list* answer = nullptr;
  const rd_kafka_resp_err_t code =
      rd_kafka_list_groups(admin_->client().get(), group.c_str(), &answer, kListGroupsTimeoutMs);
  const Owned<const rd_kafka_group_list, rd_kafka_group_list_destroy> list(answer);
  // Another broker's silence does not matter, if the coordinator has answered.
  if (list == nullptr || list->group_cnt == 0) {
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return admin_->Failure(code, "group " + group);
    return NeedsOperator("Kafka does not list group ", group);
  }
  const rd_kafka_group_info& info = list->groups[0];
  if (info.err != RD_KAFKA_RESP_ERR_NO_ERROR) return admin_->Failure(info.err, "group " + group);
  if (std::string_view(info.state) != "Stable")
    return Unavailable("group ", group, " is rebalancing");
  std::set<std::set<std::string_view>> subscriptions;
  for (const auto& member : absl::MakeConstSpan(info.members, info.member_cnt))
    subscriptions.insert(SubscriptionOf(member));
  return subscriptions.size() <= 1;
}

}  // namespace oncesink
