#include "connector/source/kafka_cluster.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "base/bytes.h"

namespace oncesink {
namespace {

constexpr int kTimeoutMs = 10'000;
constexpr int kInterruptCheckMs = 20;

template <typename T, auto kDestroy>
using Owned = std::unique_ptr<T, kafka::Destroyer<kDestroy>>;

// As Kafka's own tools print it.
std::string TopicId(const rd_kafka_Uuid_t* id) {
  std::string bytes;
  AppendBigEndian(rd_kafka_Uuid_most_significant_bits(id), bytes);
  AppendBigEndian(rd_kafka_Uuid_least_significant_bits(id), bytes);
  return bytes == std::string(16, '\0') ? "" : absl::WebSafeBase64Escape(bytes);
}

}  // namespace

absl::StatusOr<std::unique_ptr<KafkaCluster>> KafkaCluster::Create(
    const kafka::Properties& properties, const Log& log) {
  auto cluster = std::make_unique<KafkaCluster>();
  ASSIGN_OR_RETURN(cluster->client_, kafka::Client::Create({properties, log}));
  cluster->client_id_ = kafka::PropertyOr(properties, "client.id", "oncesink");
  return cluster;
}

absl::Status KafkaCluster::Failure(rd_kafka_resp_err_t code, std::string_view about) {
  client_->ServeEvents();
  const std::string text =
      absl::StrCat("Kafka: ", about, about.empty() ? "" : ": ", rd_kafka_err2str(code));
  if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
      code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) {
    return NeedsOperator(text, "; grant this principal Read and Describe on it");
  }
  const std::string cause = client_->last_error();
  const bool is_local = code < RD_KAFKA_RESP_ERR__END;
  return is_local && !cause.empty() ? Unavailable("Kafka cannot be reached: ", cause)
                                    : Unavailable(text);
}

absl::StatusOr<kafka::Event> KafkaCluster::Ask(rd_kafka_admin_op_t operation, Send send) {
  const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options(
      rd_kafka_AdminOptions_new(client_->get(), operation));
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kTimeoutMs, nullptr, 0);
  const kafka::Queue queue(rd_kafka_queue_new(client_->get()));
  send(options.get(), queue.get());
  for (int waited = 0; waited < 2 * kTimeoutMs && !interrupted_; waited += kInterruptCheckMs) {
    client_->ServeEvents();
    kafka::Event event(rd_kafka_queue_poll(queue.get(), kInterruptCheckMs));
    if (event == nullptr) continue;
    if (const rd_kafka_resp_err_t code = rd_kafka_event_error(event.get())) return Failure(code);
    return event;
  }
  return Failure(RD_KAFKA_RESP_ERR__TIMED_OUT);
}

absl::StatusOr<KafkaCluster::Metadata> KafkaCluster::AskForMetadata(bool all_topics) {
  const rd_kafka_metadata_t* raw = nullptr;
  // This call cannot be interrupted, so it gets less time.
  const rd_kafka_resp_err_t code = rd_kafka_metadata(client_->get(), static_cast<int>(all_topics),
                                                     nullptr, &raw, kTimeoutMs / 2);
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(code);
  return Metadata(raw);
}

// librdkafka asks the controller about topics, and its own embedded broker names none.
absl::Status KafkaCluster::FindStandIn() {
  if (knows_controller_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Metadata metadata, AskForMetadata(/*all_topics=*/false));
  const int32_t controller = rd_kafka_controllerid(client_->get(), 0);
  const auto brokers = absl::MakeSpan(metadata->brokers, metadata->broker_cnt);
  if (brokers.size() == 1 && brokers[0].id != controller) stand_in_ = brokers[0].id;
  knows_controller_ = true;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> KafkaCluster::ListTopics() {
  ASSIGN_OR_RETURN(const Metadata metadata, AskForMetadata(/*all_topics=*/true));
  std::vector<std::string> names(metadata->topic_cnt);
  for (size_t i = 0; i < names.size(); ++i) names[i] = metadata->topics[i].topic;
  return names;
}

absl::StatusOr<std::vector<Topic>> KafkaCluster::Describe(absl::Span<const std::string> topics) {
  std::vector<Topic> found;
  if (topics.empty()) return found;
  RETURN_IF_ERROR(FindStandIn());
  std::vector<const char*> names;
  for (const std::string& topic : topics) names.push_back(topic.c_str());
  const Owned<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> collection(
      rd_kafka_TopicCollection_of_topic_names(names.data(), names.size()));
  ASSIGN_OR_RETURN(const kafka::Event event,
                   Ask(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, [&](auto* options, auto* queue) {
                     if (stand_in_ >= 0)
                       rd_kafka_AdminOptions_set_broker(options, stand_in_, nullptr, 0);
                     rd_kafka_DescribeTopics(client_->get(), collection.get(), options, queue);
                   }));

  size_t count = 0;
  const auto* const* described = rd_kafka_DescribeTopics_result_topics(event.get(), &count);
  for (const rd_kafka_TopicDescription_t* topic : absl::MakeSpan(described, count)) {
    const std::string name = rd_kafka_TopicDescription_name(topic);
    const rd_kafka_resp_err_t code = rd_kafka_error_code(rd_kafka_TopicDescription_error(topic));
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) continue;
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(code, "topic " + name);
    size_t partitions = 0;
    rd_kafka_TopicDescription_partitions(topic, &partitions);
    found.push_back({name, TopicId(rd_kafka_TopicDescription_topic_id(topic)),
                     static_cast<int32_t>(partitions)});
  }
  std::ranges::sort(found, {}, &Topic::name);
  return found;
}

absl::StatusOr<Offsets> KafkaCluster::OffsetsAt(absl::Span<const Partition> partitions, Edge edge) {
  ASSIGN_OR_RETURN(Offsets offsets,
                   ListOffsets(partitions,
                               edge == Edge::kEarliest ? RD_KAFKA_OFFSET_SPEC_EARLIEST
                                                       : RD_KAFKA_OFFSET_SPEC_LATEST,
                               edge == Edge::kReadable));
  if (offsets.size() != partitions.size()) return Failure(RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE);
  return offsets;
}

absl::StatusOr<Offsets> KafkaCluster::OffsetsAt(absl::Span<const Partition> partitions,
                                                absl::Time time) {
  // Negative times have other meanings in this request.
  return ListOffsets(partitions, std::max<int64_t>(absl::ToUnixMillis(time), 0),
                     /*committed=*/true);
}

absl::StatusOr<Offsets> KafkaCluster::ListOffsets(absl::Span<const Partition> partitions,
                                                  int64_t what, bool committed) {
  Offsets offsets;
  if (partitions.empty()) return offsets;
  kafka::PartitionList list;
  for (const Partition& partition : partitions) list.Add(partition, what);
  ASSIGN_OR_RETURN(const kafka::Event event,
                   Ask(RD_KAFKA_ADMIN_OP_LISTOFFSETS, [&](auto* options, auto* queue) {
                     const kafka::Error ignored(rd_kafka_AdminOptions_set_isolation_level(
                         options, committed ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED
                                            : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED));
                     rd_kafka_ListOffsets(client_->get(), list.get(), options, queue);
                   }));

  size_t count = 0;
  const auto* const* infos = rd_kafka_ListOffsets_result_infos(event.get(), &count);
  for (const rd_kafka_ListOffsetsResultInfo_t* info : absl::MakeSpan(infos, count)) {
    const rd_kafka_topic_partition_t* answer = rd_kafka_ListOffsetsResultInfo_topic_partition(info);
    const Partition partition = {answer->topic, answer->partition};
    if (answer->err != RD_KAFKA_RESP_ERR_NO_ERROR)
      return Failure(answer->err, absl::StrCat(partition));
    if (answer->offset >= 0) offsets[partition] = NextOffset{answer->offset};
  }
  return offsets;
}

absl::StatusOr<Offsets> KafkaCluster::GroupOffsets(const std::string& group,
                                                   absl::Span<const Partition> partitions) {
  Offsets offsets;
  if (partitions.empty()) return offsets;
  kafka::PartitionList list;
  for (const Partition& partition : partitions) list.Add(partition);
  const Owned<rd_kafka_ListConsumerGroupOffsets_t, rd_kafka_ListConsumerGroupOffsets_destroy>
      request(rd_kafka_ListConsumerGroupOffsets_new(group.c_str(), list.get()));
  ASSIGN_OR_RETURN(const kafka::Event event,
                   Ask(RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, [&](auto* options, auto* queue) {
                     auto* one = request.get();
                     rd_kafka_ListConsumerGroupOffsets(client_->get(), &one, 1, options, queue);
                   }));

  size_t count = 0;
  const rd_kafka_group_result_t* result =
      rd_kafka_ListConsumerGroupOffsets_result_groups(event.get(), &count)[0];
  if (const auto code = rd_kafka_error_code(rd_kafka_group_result_error(result)))
    return Failure(code, "group " + group);
  for (const rd_kafka_topic_partition_t& answer :
       kafka::Elements(rd_kafka_group_result_partitions(result))) {
    if (answer.err != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(answer.err, "group " + group);
    if (answer.offset >= 0) offsets[{answer.topic, answer.partition}] = NextOffset{answer.offset};
  }
  return offsets;
}

absl::StatusOr<int> KafkaCluster::CountForeignMembers(const std::string& group) {
  ASSIGN_OR_RETURN(const kafka::Event event,
                   Ask(RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, [&](auto* options, auto* queue) {
                     const char* name = group.c_str();
                     rd_kafka_DescribeConsumerGroups(client_->get(), &name, 1, options, queue);
                   }));
  size_t count = 0;
  const auto* described = rd_kafka_DescribeConsumerGroups_result_groups(event.get(), &count)[0];
  const rd_kafka_resp_err_t code =
      rd_kafka_error_code(rd_kafka_ConsumerGroupDescription_error(described));
  if (code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND) return 0;
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(code, "group " + group);
  int foreign = 0;
  for (size_t i = 0; i < rd_kafka_ConsumerGroupDescription_member_count(described); ++i) {
    if (rd_kafka_MemberDescription_client_id(
            rd_kafka_ConsumerGroupDescription_member(described, i)) != client_id_)
      ++foreign;
  }
  return foreign;
}

}  // namespace oncesink
