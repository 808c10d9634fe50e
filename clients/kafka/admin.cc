#include "clients/kafka/admin.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/bytes.h"
#include "base/text.h"

namespace oncesink::kafka {
namespace {

constexpr int kTimeoutMs = 10'000;
constexpr int kInterruptCheckMs = 20;
constexpr int kSafeReplicas = 3;
constexpr int kSafeReplicasInSync = 2;
constexpr absl::Duration kPatienceForLeader = absl::Seconds(2);

// As Kafka's own tools print it.
std::string TopicId(const rd_kafka_Uuid_t* id) {
  std::string bytes;
  AppendBigEndian(rd_kafka_Uuid_most_significant_bits(id), bytes);
  AppendBigEndian(rd_kafka_Uuid_least_significant_bits(id), bytes);
  return bytes == std::string(16, '\0') ? "" : absl::WebSafeBase64Escape(bytes);
}

// Returns whether the broker does not serve this kind of request at all, for anyone.
bool IsNotServed(rd_kafka_resp_err_t code) {
  return code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE ||
         code == RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION || code == RD_KAFKA_RESP_ERR_INVALID_REQUEST;
}

absl::Status AskForTopic(const NewTopic& topic) {
  std::vector<std::string> wishes;
  if (topic.partitions > 0) wishes.push_back(Counted(topic.partitions, "partition"));
  for (const auto& [name, value] : topic.settings) wishes.push_back(absl::StrCat(name, "=", value));
  return NeedsOperator("these brokers let no client create topics; create ", topic.name,
                       " with your provider's tools", wishes.empty() ? "" : ", with ",
                       absl::StrJoin(wishes, " and "));
}

// librdkafka gives an array by returning its start and filling in its size.
template <typename Item, typename Holder>
absl::Span<Item> ItemsOf(Item* (*get)(const Holder*, size_t*),
                         std::type_identity_t<const Holder*> holder) {
  size_t count = 0;
  Item* items = get(holder, &count);
  return {items, count};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Admin>> Admin::Create(Client::Setup setup,
                                                     const std::atomic<bool>& interrupted) {
  ASSIGN_OR_RETURN(std::unique_ptr<Client> client, Client::Create(std::move(setup)));
  return std::make_unique<Admin>(std::move(client), interrupted);
}

absl::Status Admin::Failure(rd_kafka_resp_err_t code, std::string_view about,
                            std::string_view rights) {
  client_->ServeEvents();
  const std::string text =
      absl::StrCat("Kafka: ", about, about.empty() ? "" : ": ", rd_kafka_err2str(code));
  if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
      code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) {
    return Denied(text, "; grant this principal ", rights, " on it");
  }
  const std::string cause = client_->last_error();
  const bool is_local = code < RD_KAFKA_RESP_ERR__END;
  return is_local && !cause.empty() ? Unavailable("Kafka cannot be reached: ", cause)
                                    : Unavailable(text);
}

absl::StatusOr<Event> Admin::Ask(rd_kafka_admin_op_t operation, Send send) {
  const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options(
      rd_kafka_AdminOptions_new(client_->get(), operation));
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kTimeoutMs, nullptr, 0);
  const bool is_optional = operation == RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS ||
                           operation == RD_KAFKA_ADMIN_OP_CREATETOPICS ||
                           operation == RD_KAFKA_ADMIN_OP_DELETETOPICS;
  if (is_optional && stand_in_ >= 0)
    rd_kafka_AdminOptions_set_broker(options.get(), stand_in_, nullptr, 0);
  const Queue queue(rd_kafka_queue_new(client_->get()));
  send(options.get(), queue.get());
  for (int waited = 0; waited < 2 * kTimeoutMs && !interrupted_; waited += kInterruptCheckMs) {
    client_->ServeEvents();
    Event event(rd_kafka_queue_poll(queue.get(), kInterruptCheckMs));
    if (event == nullptr) continue;
    const rd_kafka_resp_err_t code = rd_kafka_event_error(event.get());
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return event;
    if (is_optional && IsNotServed(code)) return absl::UnimplementedError("");
    knows_controller_ = false;
    return Failure(code);
  }
  return Failure(RD_KAFKA_RESP_ERR__TIMED_OUT);
}

absl::StatusOr<Admin::Metadata> Admin::AskForMetadata(bool all_topics) {
  if (interrupted_) return Failure(RD_KAFKA_RESP_ERR__INTR);
  const rd_kafka_metadata_t* raw = nullptr;
  // This call cannot be interrupted, so it gets less time.
  const rd_kafka_resp_err_t code = rd_kafka_metadata(client_->get(), static_cast<int>(all_topics),
                                                     nullptr, &raw, kTimeoutMs * 3 / 10);
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(code);
  return Metadata(raw);
}

// librdkafka asks the controller about topics, and its own embedded broker names none.
absl::Status Admin::FindStandIn() {
  if (knows_controller_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Metadata metadata, AskForMetadata(/*all_topics=*/false));
  const int32_t controller = rd_kafka_controllerid(client_->get(), 0);
  const auto brokers = absl::MakeSpan(metadata->brokers, metadata->broker_cnt);
  stand_in_ = brokers.size() == 1 && brokers[0].id != controller ? brokers[0].id : -1;
  knows_controller_ = true;
  return absl::OkStatus();
}

absl::StatusOr<std::string> Admin::ClusterId() {
  RETURN_IF_ERROR(FindStandIn());
  char* raw = rd_kafka_clusterid(client_->get(), 0);
  if (raw == nullptr) return Unavailable("Kafka has not told its cluster's ID");
  std::string id = raw;
  rd_kafka_mem_free(client_->get(), raw);
  return id;
}

absl::StatusOr<std::vector<std::string>> Admin::ListTopics() {
  ASSIGN_OR_RETURN(const Metadata metadata, AskForMetadata(/*all_topics=*/true));
  std::vector<std::string> names(metadata->topic_cnt);
  for (size_t i = 0; i < names.size(); ++i) names[i] = metadata->topics[i].topic;
  return names;
}

absl::StatusOr<Event> Admin::AskAbout(absl::Span<const std::string> topics, bool with_rights) {
  RETURN_IF_ERROR(FindStandIn());
  std::vector<const char*> names;
  for (const std::string& topic : topics) names.push_back(topic.c_str());
  const Owned<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> collection(
      rd_kafka_TopicCollection_of_topic_names(names.data(), names.size()));
  return Ask(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, [&](auto* options, auto* queue) {
    if (stand_in_ >= 0) rd_kafka_AdminOptions_set_broker(options, stand_in_, nullptr, 0);
    const Error ignored(rd_kafka_AdminOptions_set_include_authorized_operations(
        options, static_cast<int>(with_rights)));
    rd_kafka_DescribeTopics(client_->get(), collection.get(), options, queue);
  });
}

absl::StatusOr<std::vector<Topic>> Admin::Describe(absl::Span<const std::string> topics,
                                                   std::string_view rights) {
  std::vector<Topic> found;
  if (topics.empty()) return found;
  ASSIGN_OR_RETURN(const Event event, AskAbout(topics, /*with_rights=*/false));
  for (const auto* topic : ItemsOf(rd_kafka_DescribeTopics_result_topics, event.get())) {
    const std::string name = rd_kafka_TopicDescription_name(topic);
    const rd_kafka_resp_err_t code = rd_kafka_error_code(rd_kafka_TopicDescription_error(topic));
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) continue;
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(code, "topic " + name, rights);
    found.push_back(
        {name, TopicId(rd_kafka_TopicDescription_topic_id(topic)),
         static_cast<int32_t>(ItemsOf(rd_kafka_TopicDescription_partitions, topic).size())});
  }
  std::ranges::sort(found, {}, &Topic::name);
  return found;
}

absl::Status Admin::CheckRight(const std::string& topic, rd_kafka_AclOperation_t operation) {
  ASSIGN_OR_RETURN(const Event event, AskAbout({topic}, /*with_rights=*/true));
  for (const auto* described : ItemsOf(rd_kafka_DescribeTopics_result_topics, event.get())) {
    const auto allowed = ItemsOf(rd_kafka_TopicDescription_authorized_operations, described);
    // Some brokers do not tell.
    if (allowed.empty() || std::ranges::contains(allowed, operation)) continue;
    return Failure(RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, "topic " + topic,
                   operation == RD_KAFKA_ACL_OPERATION_WRITE ? "Write" : "Read");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<TopicSettings>> Admin::SettingsOf(const std::string& topic) {
  ASSIGN_OR_RETURN(const std::vector<Topic> found, Describe({topic}, "Write and DescribeConfigs"));
  if (found.empty()) return std::nullopt;
  const Owned<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy> request(
      rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()));
  const absl::StatusOr<Event> event =
      Ask(RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, [&](auto* options, auto* queue) {
        auto* one = request.get();
        rd_kafka_DescribeConfigs(client_->get(), &one, 1, options, queue);
      });
  TopicSettings guess = {found[0], /*are_known=*/false, "delete", kUsualBatchBytes};
  if (absl::IsUnimplemented(event.status())) return guess;
  RETURN_IF_ERROR(event.status());
  const auto* answer = ItemsOf(rd_kafka_DescribeConfigs_result_resources, event->get()).at(0);
  if (const rd_kafka_resp_err_t code = rd_kafka_ConfigResource_error(answer)) {
    if (IsNotServed(code)) return guess;
    return Failure(code, "topic " + topic, "DescribeConfigs");
  }

  Client::Values values;
  for (const auto* entry : ItemsOf(rd_kafka_ConfigResource_configs, answer)) {
    if (const char* value = rd_kafka_ConfigEntry_value(entry))
      values[rd_kafka_ConfigEntry_name(entry)] = value;
  }
  TopicSettings settings = {found[0], /*are_known=*/true, values["cleanup.policy"]};
  if (!absl::SimpleAtoi(values["max.message.bytes"], &settings.max_batch_bytes))
    settings.max_batch_bytes = kUsualBatchBytes;
  if (int64_t ms = 0;
      values["retention.bytes"] == "-1" && absl::SimpleAtoi(values["retention.ms"], &ms))
    settings.retention = ms < 0 ? absl::InfiniteDuration() : absl::Milliseconds(ms);
  return settings;
}

absl::Status Admin::DeleteTopic(const std::string& name) {
  const Owned<rd_kafka_DeleteTopic_t, rd_kafka_DeleteTopic_destroy> request(
      rd_kafka_DeleteTopic_new(name.c_str()));
  const absl::StatusOr<Event> event =
      Ask(RD_KAFKA_ADMIN_OP_DELETETOPICS, [&](auto* options, auto* queue) {
        auto* one = request.get();
        rd_kafka_DeleteTopics(client_->get(), &one, 1, options, queue);
      });
  if (absl::IsUnimplemented(event.status()))
    return NeedsOperator("these brokers let no client delete topics; delete ", name,
                         " with your provider's tools");
  RETURN_IF_ERROR(event.status());
  const rd_kafka_resp_err_t code =
      rd_kafka_topic_result_error(ItemsOf(rd_kafka_DeleteTopics_result_topics, event->get()).at(0));
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
    return Failure(code, "deleting topic " + name, "Delete");

  const absl::Time deadline = absl::Now() + absl::Milliseconds(kTimeoutMs);
  for (; absl::Now() < deadline && !interrupted_; absl::SleepFor(absl::Milliseconds(5))) {
    ASSIGN_OR_RETURN(const std::vector<Topic> found, Describe({name}));
    if (found.empty()) return absl::OkStatus();
  }
  return Unavailable("Kafka still lists the deleted topic ", name);
}

absl::StatusOr<Event> Admin::AskToCreate(const NewTopic& topic, bool replicated, bool with_wishes) {
  const int replicas = replicated ? kSafeReplicas : NewTopic::kBrokersDefault;
  const Owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> request(
      rd_kafka_NewTopic_new(topic.name.c_str(), topic.partitions, replicas, nullptr, 0));
  Client::Values settings = topic.settings;
  if (replicated) settings.emplace("min.insync.replicas", absl::StrCat(kSafeReplicasInSync));
  if (with_wishes) settings.insert_range(topic.optional_settings);
  for (const auto& [name, value] : settings)
    rd_kafka_NewTopic_set_config(request.get(), name.c_str(), value.c_str());
  return Ask(RD_KAFKA_ADMIN_OP_CREATETOPICS, [&](auto* options, auto* queue) {
    auto* one = request.get();
    rd_kafka_CreateTopics(client_->get(), &one, 1, options, queue);
  });
}

// The brokers' own defaults are one replica, and one in sync. Metadata lists only the brokers that
// are up, so the controller is left to say whether the cluster has enough for more.
absl::Status Admin::CreateTopic(const NewTopic& topic) {
  absl::Status refusal;
  for (const bool replicated : {true, false}) {
    for (const bool with_wishes : {true, false}) {
      if (with_wishes && topic.optional_settings.empty()) continue;
      const absl::StatusOr<Event> event = AskToCreate(topic, replicated, with_wishes);
      if (absl::IsUnimplemented(event.status())) return AskForTopic(topic);
      RETURN_IF_ERROR(event.status());
      const auto* answer = ItemsOf(rd_kafka_CreateTopics_result_topics, event->get()).at(0);
      switch (const rd_kafka_resp_err_t code = rd_kafka_topic_result_error(answer)) {
        case RD_KAFKA_RESP_ERR_NO_ERROR:
        case RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS:
          return absl::OkStatus();
        case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
          refusal = Failure(code, "creating topic " + topic.name);
          break;
        case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
        case RD_KAFKA_RESP_ERR_INVALID_REQUEST:
        case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
        case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
        case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
          refusal =
              NeedsOperator("Kafka will not create topic ", topic.name, ": ",
                            absl::NullSafeStringView(rd_kafka_topic_result_error_string(answer)));
          break;
        default:
          return Failure(code, "creating topic " + topic.name, "Create");
      }
    }
  }
  return refusal;
}

absl::StatusOr<TopicSettings> Admin::Ensure(const NewTopic& topic) {
  ASSIGN_OR_RETURN(std::optional<TopicSettings> existing, SettingsOf(topic.name));
  if (existing) return *std::move(existing);
  RETURN_IF_ERROR(CreateTopic(topic));

  absl::Time asked_at = absl::Now();
  const absl::Time deadline = asked_at + absl::Milliseconds(kTimeoutMs);
  for (; absl::Now() < deadline && !interrupted_; absl::SleepFor(absl::Milliseconds(5))) {
    const absl::StatusOr<std::optional<TopicSettings>> made = SettingsOf(topic.name);
    // On ZooKeeper, a topic that is being deleted is no longer listed, but still "exists".
    if (made.ok() && !*made && absl::Now() - asked_at > absl::Milliseconds(500)) {
      RETURN_IF_ERROR(CreateTopic(topic));
      asked_at = absl::Now();
    }
    if (!made.ok() || !*made) continue;
    std::vector<Partition> partitions((*made)->topic.partitions);
    for (int32_t i = 0; i < std::ssize(partitions); ++i) partitions[i] = {topic.name, i};
    if (OffsetsAt(partitions, Edge::kEnd).ok()) return **made;
  }
  return Unavailable("Kafka: the new topic ", topic.name, " has no leaders yet");
}

absl::StatusOr<Offsets> Admin::OffsetsAt(absl::Span<const Partition> partitions, Edge edge) {
  const int64_t what =
      edge == Edge::kEarliest ? RD_KAFKA_OFFSET_SPEC_EARLIEST : RD_KAFKA_OFFSET_SPEC_LATEST;
  ASSIGN_OR_RETURN(Offsets offsets, ListOffsets(partitions, what, edge == Edge::kReadable));
  if (offsets.size() != partitions.size()) return Failure(RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE);
  return offsets;
}

absl::StatusOr<Offsets> Admin::OffsetsAt(absl::Span<const Partition> partitions, absl::Time time) {
  // Negative times have other meanings in this request.
  return ListOffsets(partitions, std::max<int64_t>(absl::ToUnixMillis(time), 0),
                     /*committed=*/true);
}

// A leader that has just been chosen, as for a new topic, takes a moment to hear of it.
absl::StatusOr<Offsets> Admin::ListOffsets(absl::Span<const Partition> partitions, int64_t what,
                                           bool committed) {
  for (const absl::Time deadline = absl::Now() + kPatienceForLeader;;
       absl::SleepFor(absl::Milliseconds(kInterruptCheckMs))) {
    bool is_moving = false;
    absl::StatusOr<Offsets> offsets = AskLeaders(partitions, what, committed, is_moving);
    if (!is_moving || absl::Now() > deadline) return offsets;
  }
}

absl::StatusOr<Offsets> Admin::AskLeaders(absl::Span<const Partition> partitions, int64_t what,
                                          bool committed, bool& is_moving) {
  Offsets offsets;
  if (partitions.empty()) return offsets;
  PartitionList list;
  for (const Partition& partition : partitions) list.Add(partition, what);
  ASSIGN_OR_RETURN(const Event event,
                   Ask(RD_KAFKA_ADMIN_OP_LISTOFFSETS, [&](auto* options, auto* queue) {
                     const Error ignored(rd_kafka_AdminOptions_set_isolation_level(
                         options, committed ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED
                                            : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED));
                     rd_kafka_ListOffsets(client_->get(), list.get(), options, queue);
                   }));

  for (const auto* info : ItemsOf(rd_kafka_ListOffsets_result_infos, event.get())) {
    const rd_kafka_topic_partition_t* answer = rd_kafka_ListOffsetsResultInfo_topic_partition(info);
    const Partition partition = {answer->topic, answer->partition};
    is_moving = answer->err == RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION;
    if (answer->err != RD_KAFKA_RESP_ERR_NO_ERROR)
      return Failure(answer->err, absl::StrCat(partition));
    if (answer->offset >= 0) offsets[partition] = NextOffset{answer->offset};
  }
  return offsets;
}

}  // namespace oncesink::kafka
