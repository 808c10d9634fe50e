#include "connector/source/kafka_group.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "clients/kafka/age.h"

namespace oncesink {
namespace {

constexpr int kLeaveTimeoutMs = 3000;
constexpr int kNoteTimeoutMs = 1000;
constexpr int kLeaveCheckMs = 2;
constexpr int64_t kHeartbeatsPerSecondInWorker = 40;

// A member hears of a rebalance at its next heartbeat, so frequent ones make a takeover quick. They
// are also most of what an idle task asks of a broker.
int64_t HeartbeatIntervalMs(int session_ms, int64_t tasks_in_worker) {
  const int64_t longest =
      std::max<int64_t>(1000, 1000 * tasks_in_worker / kHeartbeatsPerSecondInWorker);
  return std::clamp<int64_t>(session_ms / 4, 1, longest);
}

}  // namespace

KafkaGroup::KafkaGroup(const ConnectorConfig& config, int task, int64_t tasks_in_worker,
                       std::function<void()> wake)
    : setup_{
          .properties = config.kafka,
          .log = Log(config.name),
          .defaults = {{"group.protocol", "classic"}},
          .fixed = {{"group.id", config.group}, {"enable.auto.commit", "false"}},
          .joins_group = true,
          .on_rebalance = [this](auto event, auto* partitions) { OnRebalance(event, partitions); },
          .on_ready = std::move(wake)} {
  if (const std::string id = kafka::PropertyOr(config.kafka, "group.instance.id", "");
      !id.empty() && task > 0) {
    setup_.fixed["group.instance.id"] = absl::StrCat(id, "-", task);
  }
  if (absl::EqualsIgnoreCase(kafka::PropertyOr(config.kafka, "group.protocol", ""), "consumer"))
    return;

  // The sink fences, so a short session costs no safety and makes a takeover quick.
  int session_ms = 10'000;
  (void)absl::SimpleAtoi(kafka::PropertyOr(config.kafka, "session.timeout.ms", "10000"),
                         &session_ms);
  // Only round robin is regular enough to spread whole topics evenly.
  const char* strategy =
      config.dedup.sharing() == ScopeKind::kTopic ? "roundrobin" : "cooperative-sticky";
  setup_.defaults.insert(
      {{"session.timeout.ms", absl::StrCat(session_ms)},
       {"heartbeat.interval.ms", absl::StrCat(HeartbeatIntervalMs(session_ms, tasks_in_worker))},
       {"partition.assignment.strategy", strategy}});
  deals_in_turn_ =
      kafka::PropertyOr(config.kafka, "partition.assignment.strategy", strategy) == "roundrobin";
}

absl::Status KafkaGroup::Subscribe(absl::Span<const std::string> topics) {
  topics_ = std::vector(topics.begin(), topics.end());
  if (topics_.empty()) {
    Leave();
    return absl::OkStatus();
  }
  if (client_ == nullptr) {
    ASSIGN_OR_RETURN(client_, kafka::Client::Create(setup_));
    rd_kafka_poll_set_consumer(client_->get());
  }
  kafka::PartitionList list;
  for (const std::string& topic : topics_) list.Add({topic, RD_KAFKA_PARTITION_UA});
  const rd_kafka_resp_err_t code = rd_kafka_subscribe(client_->get(), list.get());
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
    return NeedsOperator("Kafka: cannot subscribe: ", rd_kafka_err2str(code));
  return absl::OkStatus();
}

void KafkaGroup::OnRebalance(rd_kafka_resp_err_t event,
                             const rd_kafka_topic_partition_list_t* partitions) {
  const bool assigned = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
  for (const rd_kafka_topic_partition_t& element : kafka::Elements(partitions)) {
    const Partition partition = {element.topic, element.partition};
    if (assigned) {
      given_.insert(partition);
    } else {
      given_.erase(partition);
    }
  }
  changed_ |= assigned ? partitions->cnt > 0 || given_.empty() : partitions->cnt > 0;

  // librdkafka waits for one of these calls, and fetches only what they name.
  const kafka::PartitionList none;
  if (std::string_view(rd_kafka_rebalance_protocol(client_->get())) != "COOPERATIVE") {
    rd_kafka_assign(client_->get(), assigned ? none.get() : nullptr);
  } else {
    const kafka::Error ignored(assigned
                                   ? rd_kafka_incremental_assign(client_->get(), none.get())
                                   : rd_kafka_incremental_unassign(client_->get(), none.get()));
  }
}

absl::StatusOr<std::optional<std::vector<Partition>>> KafkaGroup::Poll() {
  while (client_ != nullptr) {
    kafka::Message message(rd_kafka_consumer_poll(client_->get(), 0));
    if (message == nullptr) break;
    const absl::Status status = OnError(*message);
    message.reset();
    if (OutcomeOf(status) == Outcome::kFenced) {
      Leave();
      changed_ = true;
      RETURN_IF_ERROR(Subscribe(topics_));
    } else {
      RETURN_IF_ERROR(status);
    }
  }
  if (client_ != nullptr && !knows_brokers_age_ && client_->metadata_version() >= 0) {
    knows_brokers_age_ = true;
    if (const auto warning = kafka::WarnOfGroupProtocol(*client_, setup_.properties))
      setup_.log.Warning(*warning);
  }
  if (!std::exchange(changed_, false)) return std::nullopt;
  return std::vector(given_.begin(), given_.end());
}

// Fenced means that only a new handle can join again.
absl::Status KafkaGroup::OnError(const rd_kafka_message_t& message) {
  std::string text = absl::StrCat("Kafka: group ", setup_.fixed["group.id"], ": ",
                                  rd_kafka_message_errstr(&message));
  if (message.err == RD_KAFKA_RESP_ERR__FATAL) {
    std::array<char, 512> cause{};
    // librdkafka 2.12 to 2.14 end this way, in place of a rejoin, after a long freeze.
    if (rd_kafka_fatal_error(client_->get(), cause.data(), cause.size()) ==
        RD_KAFKA_RESP_ERR_INVALID_REQUEST)
      return Fenced(text);
    return NeedsOperator(text);
  }
  if (text != last_warning_) setup_.log.Warning(text);
  last_warning_ = std::move(text);
  return absl::OkStatus();
}

void KafkaGroup::Mirror(absl::Span<const Position> positions) {
  if (client_ == nullptr || positions.empty()) return;
  kafka::PartitionList list;
  for (const Position& position : positions)
    list.Add(position.partition, std::to_underlying(position.next), position.leader_epoch);
  rd_kafka_commit(client_->get(), list.get(), /*async=*/1);
}

// An offset is never made up for it: a group that has any tells of a ledger.
void KafkaGroup::LeaveNote(const StopNote& note, absl::Span<const Position> positions) {
  if (client_ == nullptr || (positions.empty() && given_.empty())) return;
  kafka::PartitionList list;
  for (const Position& position : positions)
    list.Add(position.partition, std::to_underlying(position.next), position.leader_epoch);
  if (positions.empty()) {
    for (const Partition& partition : given_) list.Add(partition);
    if (rd_kafka_committed(client_->get(), list.get(), kNoteTimeoutMs) !=
        RD_KAFKA_RESP_ERR_NO_ERROR)
      return;
  }
  const std::string text = note.Pack();
  for (rd_kafka_topic_partition_t& element : absl::MakeSpan(list.get()->elems, list.get()->cnt)) {
    // The list frees it.
    rd_kafka_mem_free(nullptr, element.metadata);
    element.metadata = rd_kafka_mem_malloc(nullptr, text.size());
    element.metadata_size = text.copy(static_cast<char*>(element.metadata), text.size());
  }
  rd_kafka_commit(client_->get(), list.get(), /*async=*/1);
}

void KafkaGroup::Leave() {
  if (client_ == nullptr) return;
  {
    const kafka::Queue queue(rd_kafka_queue_new(client_->get()));
    const kafka::Error error(rd_kafka_consumer_close_queue(client_->get(), queue.get()));
    for (int waited = 0; error == nullptr && waited < kLeaveTimeoutMs &&
                         rd_kafka_consumer_closed(client_->get()) == 0;
         waited += kLeaveCheckMs) {
      rd_kafka_queue_poll_callback(queue.get(), kLeaveCheckMs);
    }
  }
  if (rd_kafka_consumer_closed(client_->get()) == 0)
    kafka::Client::DestroyInBackground(std::move(client_));
  client_ = nullptr;
  given_.clear();
  changed_ = false;
}

}  // namespace oncesink
