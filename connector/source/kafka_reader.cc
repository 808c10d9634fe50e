#include "connector/source/kafka_reader.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "base/prefetch.h"

namespace oncesink {
namespace {

constexpr int kSeekTimeoutMs = 10'000;
constexpr size_t kMessagesPerCall = 64;
constexpr size_t kPrefetchDistance = 4;
// What a fetch response spends on a partition that has nothing to send.
constexpr int64_t kBytesPerPartition = 48;

constexpr absl::Duration kIdleHandleAfter = absl::Seconds(20);
constexpr absl::Duration kGiveUpIdleHandleAfter = absl::Seconds(50);
constexpr int kIdleFetchWaitMs = 5000;
// A change of handle costs a reconnect, which a few records are not worth.
constexpr int64_t kMostRecordsOnIdleHandle = 1000;
constexpr int64_t kMostBytesOnIdleHandle = 1 << 20;

bool AllowsLongFetchWait(const kafka::Properties& properties) {
  // With a minimum size, the wait is also a record's delay.
  if (properties.contains("fetch.wait.max.ms") || properties.contains("fetch.min.bytes"))
    return false;
  // Other requests queue behind a fetch, and must not time out there.
  int timeout_ms = 0;
  return !absl::SimpleAtoi(kafka::PropertyOr(properties, "socket.timeout.ms", ""), &timeout_ms) ||
         timeout_ms >= 2 * kIdleFetchWaitMs;
}

}  // namespace

KafkaReader::KafkaReader(const ConnectorConfig& config, std::function<void()> wake)
    : setup_{.properties = config.kafka,
             .log = Log(config.name),
             .defaults = {{"check.crcs", "true"},
                          {"queued.min.messages", "30000"},
                          {"queued.max.messages.kbytes", "16384"},
                          {"fetch.queue.backoff.ms", "5"},
                          // A fetch may leave out the one busy partition, which then waits so long.
                          {"fetch.wait.max.ms", "100"},
                          {"fetch.error.backoff.ms", "100"}},
             // librdkafka wants a group.id for assign(), and no message.max.bytes above the fetch
             // size.
             .fixed = {{"group.id", config.group},
                       {"group.protocol", "classic"},
                       {"message.max.bytes", absl::StrCat(FetchSizer::kSmallest)},
                       {"isolation.level", "read_committed"},
                       {"enable.auto.commit", "false"},
                       {"enable.auto.offset.store", "false"},
                       {"enable.partition.eof", "true"},
                       {"auto.offset.reset", "error"}},
             .on_fetch = [this](size_t bytes) { CountFetch(bytes); },
             .on_ready = std::move(wake)},
      may_use_idle_handle_(AllowsLongFetchWait(config.kafka)) {
  if (!config.kafka.contains("fetch.max.bytes")) sizer_.emplace();
}

absl::Status KafkaReader::Start(absl::Span<const Position> from) {
  Close();
  slots_.clear();
  at_.assign(from.begin(), from.end());
  for (uint32_t slot = 0; slot < at_.size(); ++slot)
    slots_[{at_[slot].partition.topic, at_[slot].partition.index}] = slot;
  return at_.empty() ? absl::OkStatus() : Open();
}

absl::Status KafkaReader::Open() {
  ResetTraffic();
  RestartQuietTime();
  ASSIGN_OR_RETURN(client_, NewHandle(setup_));
  return absl::OkStatus();
}

void KafkaReader::ResetTraffic() {
  fetches_ = fetched_bytes_ = newest_fetch_bytes_ = records_read_ = bytes_read_ = 0;
  if (sizer_) sizer_->Restart();
}

absl::StatusOr<std::unique_ptr<kafka::Client>> KafkaReader::NewHandle(
    kafka::Client::Setup setup) const {
  if (sizer_) setup.fixed["fetch.max.bytes"] = absl::StrCat(sizer_->size());
  ASSIGN_OR_RETURN(std::unique_ptr<kafka::Client> client, kafka::Client::Create(std::move(setup)));

  kafka::PartitionList all;
  kafka::PartitionList to_verify;
  for (const Position& position : at_) {
    const int64_t next = std::to_underlying(position.next);
    all.Add(position.partition, next, position.leader_epoch);
    if (position.leader_epoch != kNoLeaderEpoch)
      to_verify.Add(position.partition, next, position.leader_epoch);
  }
  rd_kafka_resp_err_t code = rd_kafka_assign(client->get(), all.get());
  // Only a seek has the broker confirm that the log was not cut back below the position.
  if (code == RD_KAFKA_RESP_ERR_NO_ERROR && to_verify.get()->cnt > 0) {
    const kafka::Error error(
        rd_kafka_seek_partitions(client->get(), to_verify.get(), kSeekTimeoutMs));
    code = rd_kafka_error_code(error.get());
    for (const rd_kafka_topic_partition_t& element : kafka::Elements(to_verify.get())) {
      if (element.err != RD_KAFKA_RESP_ERR_NO_ERROR) code = element.err;
    }
  }
  if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return client;
  return Unavailable("Kafka: cannot start reading: ", rd_kafka_err2str(code));
}

void KafkaReader::Close() {
  message_.reset();
  taken_.clear();
  client_.reset();
  next_idle_handle_.reset();
  uses_idle_handle_ = false;
}

// The newest fetch is counted only with the next, when its records have surely been queued.
void KafkaReader::CountFetch(size_t bytes) {
  const int64_t overhead = kBytesPerPartition * static_cast<int64_t>(at_.size());
  fetched_bytes_ +=
      newest_fetch_bytes_.exchange(std::max<int64_t>(static_cast<int64_t>(bytes) - overhead, 0));
  ++fetches_;
}

absl::Status KafkaReader::Resize() {
  FetchSizer::Traffic traffic = {fetches_, fetched_bytes_};
  const auto queued = static_cast<int64_t>(rd_kafka_queue_length(client_->consumer_queue()));
  traffic.expanded_bytes = bytes_read_ + queued * (bytes_read_ / records_read_);
  if (!sizer_->Observe(traffic)) return absl::OkStatus();
  setup_.log.Write(LogLevel::kDebug, absl::StrCat("fetching ", sizer_->size(), " bytes at a time"));
  Close();
  return Open();
}

void KafkaReader::RestartQuietTime() {
  next_idle_handle_.reset();
  quiet_since_ = clock_.Steady();
}

void KafkaReader::OnNothingToRead() {
  if (!may_use_idle_handle_ || uses_idle_handle_) return;
  const absl::Duration quiet_for = clock_.Steady() - quiet_since_;
  if (std::exchange(has_had_message_, false) || quiet_for > kGiveUpIdleHandleAfter)
    return RestartQuietTime();
  if (next_idle_handle_ != nullptr) return FollowIdleHandle();
  if (quiet_for < kIdleHandleAfter) return;

  kafka::Client::Setup setup = setup_;
  setup.fixed["fetch.wait.max.ms"] = absl::StrCat(kIdleFetchWaitMs);
  absl::StatusOr<std::unique_ptr<kafka::Client>> handle = NewHandle(std::move(setup));
  // The present handle still works, and reports any trouble.
  if (!handle.ok()) return RestartQuietTime();
  next_idle_handle_ = *std::move(handle);
  slots_caught_up_.clear();
}

// Takes the idle handle once it stands exactly where the reader does, on every partition.
void KafkaReader::FollowIdleHandle() {
  next_idle_handle_->ServeEvents();
  while (slots_caught_up_.size() < at_.size()) {
    kafka::Message message(rd_kafka_consume_queue(next_idle_handle_->consumer_queue(), 0));
    if (message == nullptr) return;
    if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
      const uint32_t slot = slots_.at({rd_kafka_topic_name(message->rkt), message->partition});
      if (NextOffset{message->offset} == at_[slot].next) {
        slots_caught_up_.insert(slot);
        continue;
      }
    }
    // A message must not outlive its handle.
    message.reset();
    return RestartQuietTime();
  }
  client_ = std::move(next_idle_handle_);
  uses_idle_handle_ = true;
  ResetTraffic();
  setup_.log.Write(LogLevel::kDebug, "the topics are quiet; fetches now wait longer");
}

// Each call into librdkafka reads the clock and takes locks, so messages come several at a time.
kafka::Message KafkaReader::TakeMessage() {
  if (taken_.empty()) {
    std::array<rd_kafka_message_t*, kMessagesPerCall> raw{};
    const ssize_t count =
        rd_kafka_consume_batch_queue(client_->consumer_queue(), 0, raw.data(), raw.size());
    for (ssize_t i = count; i-- > 0;) taken_.emplace_back(raw[i]);
    if (taken_.empty()) return nullptr;
  }
  kafka::Message next = std::move(taken_.back());
  taken_.pop_back();
  if (taken_.size() >= kPrefetchDistance) {
    const rd_kafka_message_t& ahead = *taken_[taken_.size() - kPrefetchDistance];
    Prefetch(ahead.payload, ahead.len);
  }
  return next;
}

void KafkaReader::Idle() {
  if (client_ != nullptr) client_->ServeEvents();
}

absl::Status KafkaReader::Next(Event& event) {
  event.kind = Event::Kind::kNothing;
  if (client_ == nullptr) return absl::OkStatus();
  if (sizer_ && !uses_idle_handle_ && records_read_ > 0 &&
      sizer_->IsDue(fetches_.load(std::memory_order_relaxed)))
    RETURN_IF_ERROR(Resize());
  if (uses_idle_handle_ &&
      (records_read_ > kMostRecordsOnIdleHandle || bytes_read_ > kMostBytesOnIdleHandle)) {
    setup_.log.Write(LogLevel::kDebug, "the topics are busy again");
    Close();
    RETURN_IF_ERROR(Open());
  }

  message_ = TakeMessage();
  if (message_ == nullptr) {
    Idle();
    OnNothingToRead();
    return absl::OkStatus();
  }
  has_had_message_ = true;
  // Under a flood the queue may never be empty, and that handle would fetch a second copy.
  next_idle_handle_.reset();
  const bool caught_up = message_->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
  if (message_->err != RD_KAFKA_RESP_ERR_NO_ERROR && !caught_up) return OnError();

  event.slot = slots_.at({rd_kafka_topic_name(message_->rkt), message_->partition});
  if (caught_up) {
    FillCaughtUp(event);
  } else {
    FillRecord(event);
  }
  if (Position& at = at_[event.slot]; event.next > at.next) {
    at.next = event.next;
    at.leader_epoch = event.leader_epoch;
  }
  return absl::OkStatus();
}

void KafkaReader::FillRecord(Event& event) {
  ++records_read_;
  bytes_read_ += static_cast<int64_t>(message_->len + message_->key_len);
  kafka::ReadHeaders(*message_, headers_);
  for (const Header& header : headers_) bytes_read_ += std::ssize(header.value.value_or(""));
  event.kind = Event::Kind::kRecord;
  event.record = {
      .partition = &at_[event.slot].partition,
      .offset = Offset{message_->offset},
      .leader_epoch = rd_kafka_message_leader_epoch(message_.get()),
      .timestamp_ms = rd_kafka_message_timestamp(message_.get(), nullptr),
      .key_bytes = kafka::BytesOf(message_->key, message_->key_len),
      .value_bytes = kafka::BytesOf(message_->payload, message_->len),
      .headers = headers_,
  };
  event.next = After(event.record.offset);
  event.leader_epoch = event.record.leader_epoch;
}

void KafkaReader::FillCaughtUp(Event& event) {
  event.kind = Event::Kind::kCaughtUp;
  event.next = NextOffset{message_->offset};
  event.leader_epoch = kNoLeaderEpoch;
  if (event.next <= at_[event.slot].next) return;
  // A marker may be from a later epoch than the last record, whose epoch would then fail the check.
  kafka::PartitionList list;
  list.Add(at_[event.slot].partition);
  rd_kafka_position(client_->get(), list.get());
  const rd_kafka_topic_partition_t& position = kafka::Elements(list.get())[0];
  if (position.offset == message_->offset)
    event.leader_epoch = rd_kafka_topic_partition_get_leader_epoch(&position);
}

absl::Status KafkaReader::OnError() {
  const std::string topic = message_->rkt != nullptr ? rd_kafka_topic_name(message_->rkt) : "";
  const std::string_view cause = rd_kafka_message_errstr(message_.get());
  const Partition partition = {topic, message_->partition};
  const std::string reset = absl::StrCat(": oncesink offsets reset FILE --topic ", topic,
                                         " --partition ", partition.index, " --to OFFSET");
  switch (message_->err) {
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
      return NeedsOperator(partition, " no longer has what follows its position (", cause,
                           "); choose where to go on with", reset, " --keep-ids");
    // After these librdkafka goes on with the next batch.
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
    case RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE:
      return NeedsOperator(partition, " has a batch that cannot be read (", cause,
                           "); mend the broker's log, or pass over the batch with", reset);
    case RD_KAFKA_RESP_ERR__FATAL:
      return Unavailable("Kafka: ", cause);
    default:
      if (std::string text = absl::StrCat("Kafka: reading ", partition, ": ", cause);
          text != last_warning_) {
        setup_.log.Warning(text);
        last_warning_ = std::move(text);
      }
      return absl::OkStatus();
  }
}

}  // namespace oncesink
