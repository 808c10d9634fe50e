#include "clients/kafka/producer.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"

namespace oncesink::kafka {
namespace {

// Waits come in slices, so that an interrupt is noticed. librdkafka resumes a call that timed out.
constexpr int kSliceMs = 100;
constexpr int kLongSliceMs = 2000;
// Past the transaction's timeout, which fails the records first and with a better reason.
constexpr absl::Duration kSlack = absl::Seconds(2);
constexpr size_t kMostTopicHandles = 1000;
constexpr int64_t kBatchHeaderBytes = 61;
// A dead worker's open transaction holds up readers for this long.
constexpr int64_t kDefaultTimeoutMs = 10'000;
constexpr int64_t kShortestTransactionMs = 1000;
constexpr int64_t kMostRequestsInFlight = 5;  // Of an idempotent producer.

int64_t VarintBytes(uint64_t number) { return (std::bit_width(number << 1 | 1) + 6) / 7; }

int64_t SizedBytes(std::optional<std::string_view> bytes) {
  const size_t size = bytes.value_or("").size();
  return VarintBytes(size) + static_cast<int64_t>(size);
}

// librdkafka takes a null pointer for a null value, so an empty one needs another.
void* DataOf(std::optional<std::string_view> bytes) {
  if (!bytes) return nullptr;
  return const_cast<char*>(bytes->empty() ? "" : bytes->data());
}

// librdkafka refuses to make a producer whose properties do not fit its timeout, or idempotence.
// The user's are shared with consumers and often copied from other programs, so they give way.
void FitProperties(int64_t timeout_ms, Client::Setup& client) {
  struct Range {
    std::vector<std::string> names;  // All that librdkafka has for one property.
    int64_t least;
    int64_t most;
  };
  const Range ranges[] = {
      {{"socket.timeout.ms"}, 0, std::max(timeout_ms, kShortestTransactionMs)},
      {{"message.timeout.ms", "delivery.timeout.ms", "topic.message.timeout.ms",
        "topic.delivery.timeout.ms"},
       0,
       timeout_ms},
      // A flush does not wait for it.
      {{"linger.ms", "queue.buffering.max.ms"}, 0, timeout_ms / 2},
      {{"max.in.flight", "max.in.flight.requests.per.connection"}, 1, kMostRequestsInFlight},
      {{"retries", "message.send.max.retries"}, 1, INT32_MAX},
      {{"queue.buffering.backpressure.threshold"}, 1, 1}};
  for (const auto& [names, least, most] : ranges) {
    for (const std::string& name : names) {
      double wished = 0;
      if (!absl::SimpleAtod(PropertyOr(client.properties, name, ""), &wished)) continue;
      if (wished < static_cast<double>(least)) client.fixed[name] = absl::StrCat(least);
      if (wished > static_cast<double>(most)) client.fixed[name] = absl::StrCat(most);
    }
  }
}

}  // namespace

int64_t Outgoing::batch_bytes() const {
  // The three bytes are its attributes, and its distance from the batch's first time and offset.
  int64_t bytes = 3 + SizedBytes(key) + SizedBytes(value) + VarintBytes(headers.size());
  for (const Header& header : headers) bytes += SizedBytes(header.name) + SizedBytes(header.value);
  return kBatchHeaderBytes + VarintBytes(bytes) + bytes;
}

absl::StatusOr<std::unique_ptr<Producer>> Producer::Create(const Setup& setup,
                                                           const std::atomic<bool>& interrupted) {
  std::unique_ptr<Producer> self(new Producer(interrupted));
  self->id_ = setup.transactional_id;
  int64_t wished_bytes = kUsualBatchBytes;
  std::ignore = absl::SimpleAtoi(
      PropertyOr(setup.properties, "batch.size", absl::StrCat(wished_bytes)), &wished_bytes);
  self->max_batch_bytes_ = std::max<int64_t>(std::min(setup.max_batch_bytes, wished_bytes), 1);

  Client::Setup client = {
      .properties = setup.properties,
      .log = setup.log,
      .defaults = {{"partitioner", "murmur2_random"}, {"retry.backoff.ms", "20"}},
      .fixed = {{"enable.idempotence", "true"},
                {"allow.auto.create.topics", "false"},
                {"delivery.report.only.error", "true"},
                {"batch.size", absl::StrCat(self->max_batch_bytes_)},
                // The topic's own limit decides, and the caller's batch bounds the queue.
                {"message.max.bytes", "1000000000"},
                {"queue.buffering.max.messages", "0"},
                {"queue.buffering.max.kbytes", "2147483647"}},
      .on_unanswered_end = [self = self.get()] { self->may_end_late_ = true; },
      .on_failed_delivery =
          [self = self.get()](const rd_kafka_message_t& message) {
            self->OnFailedDelivery(message);
          }};
  const char* timeout = self->id_.empty() ? "message.timeout.ms" : "transaction.timeout.ms";
  int64_t timeout_ms = 0;
  // To librdkafka 0 means for ever, and every wait here has a bound.
  if (!absl::SimpleAtoi(PropertyOr(setup.properties, timeout, ""), &timeout_ms) || timeout_ms == 0)
    timeout_ms = kDefaultTimeoutMs;
  client.defaults[timeout] = absl::StrCat(timeout_ms);
  FitProperties(timeout_ms, client);
  if (!self->id_.empty()) client.fixed["transactional.id"] = self->id_;
  ASSIGN_OR_RETURN(self->client_, Client::Create(std::move(client)));

  self->timeout_ = absl::Milliseconds(timeout_ms) + kSlack;
  RETURN_IF_ERROR(self->Connect());
  return self;
}

absl::Status Producer::Connect() {
  // With no broker connected, librdkafka looks for its coordinator only after half a second.
  for (const absl::Time deadline = absl::Now() + timeout_;;
       absl::SleepFor(absl::Milliseconds(kSliceMs))) {
    const rd_kafka_metadata_t* metadata = nullptr;
    const rd_kafka_resp_err_t code =
        rd_kafka_metadata(client_->get(), 0, nullptr, &metadata, kLongSliceMs);
    const Owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> owner(metadata);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) break;
    client_->ServeEvents();
    if (interrupted_ || absl::Now() > deadline) return Failure(code, rd_kafka_err2str(code));
  }
  if (id_.empty()) return absl::OkStatus();
  return Failure(Persist(
      [this](int timeout_ms) { return rd_kafka_init_transactions(client_->get(), timeout_ms); }));
}

Producer::~Producer() {
  if (client_ == nullptr) return;
  // This waits until the brokers' threads have dropped their requests. If one of them reads a
  // refusal while the handle is being destroyed, librdkafka 2.14 frees its last error twice.
  rd_kafka_purge(client_->get(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
  client_->ServeEvents();
}

absl::Status Producer::Begin() {
  if (may_end_late_) return Unavailable("Kafka did not answer when a transaction was ended");
  RETURN_IF_ERROR(Failure(Error(rd_kafka_begin_transaction(client_->get()))));
  must_abort_ = in_doubt_ = true;
  return absl::OkStatus();
}

rd_kafka_topic_t* Producer::HandleOf(std::string_view topic) {
  if (const auto found = topics_.find(topic); found != topics_.end()) return found->second.get();
  if (topics_.size() == kMostTopicHandles) topics_.clear();
  const std::string name(topic);
  return (topics_[name] = TopicHandle(rd_kafka_topic_new(client_->get(), name.c_str(), nullptr)))
      .get();
}

absl::Status Producer::Send(const Outgoing& record) {
  Owned<rd_kafka_headers_t, rd_kafka_headers_destroy> headers;
  if (!record.headers.empty()) headers.reset(rd_kafka_headers_new(record.headers.size()));
  for (const auto& [name, value] : record.headers) {
    rd_kafka_header_add(headers.get(), static_cast<const char*>(DataOf(name)), std::ssize(name),
                        DataOf(value), std::ssize(value.value_or("")));
  }
  const rd_kafka_resp_err_t code = rd_kafka_producev(
      client_->get(), RD_KAFKA_VTYPE_RKT, HandleOf(record.topic), RD_KAFKA_VTYPE_PARTITION,
      record.partition, RD_KAFKA_VTYPE_MSGFLAGS, RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_KEY,
      DataOf(record.key), record.key.value_or("").size(), RD_KAFKA_VTYPE_VALUE,
      DataOf(record.value), record.value.value_or("").size(), RD_KAFKA_VTYPE_HEADERS, headers.get(),
      RD_KAFKA_VTYPE_TIMESTAMP, std::max<int64_t>(record.timestamp_ms, 0), RD_KAFKA_VTYPE_OPAQUE,
      std::bit_cast<void*>(record.tag ? *record.tag + 1 : 0), RD_KAFKA_VTYPE_END);
  if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
    std::ignore = headers.release();  // The message owns them now.
    return absl::OkStatus();
  }
  // An earlier record may have failed the transaction, and its report says why.
  RETURN_IF_ERROR(Flush());
  return Failure(code, absl::StrCat("topic ", record.topic, ": ", rd_kafka_err2str(code)));
}

void Producer::OnFailedDelivery(const rd_kafka_message_t& message) {
  const rd_kafka_resp_err_t code = message.err;
  if (code == RD_KAFKA_RESP_ERR__PURGE_QUEUE || code == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT) return;
  // The broker's own words are lost: rd_kafka_message_produce_errstr points into freed memory.
  const std::string cause =
      absl::StrCat("topic ", rd_kafka_topic_name(message.rkt), ": ", rd_kafka_err2str(code),
                   code == RD_KAFKA_RESP_ERR_INVALID_RECORD
                       ? ", as it does for a timestamp out of the topic's range"
                       : "");
  if (first_failure_.ok()) first_failure_ = Failure(code, cause);

  const bool too_large = code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
                         code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
  const auto tag = std::bit_cast<size_t>(message._private);
  if (tag > 0 && (too_large || code == RD_KAFKA_RESP_ERR_INVALID_RECORD ||
                  code == RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP))
    refusals_.push_back({tag - 1, too_large, cause});
}

absl::Status Producer::Flush() {
  const absl::Time deadline = absl::Now() + timeout_;
  // With no failure to report, a flush notices that it is done only every 10 ms, or at its end.
  while (rd_kafka_flush(client_->get(), /*timeout_ms=*/1) != RD_KAFKA_RESP_ERR_NO_ERROR) {
    // What is queued behind a failure would only wait for its timeout.
    if (!first_failure_.ok()) break;
    if (interrupted_ || absl::Now() > deadline)
      return Failure(RD_KAFKA_RESP_ERR__TIMED_OUT, "records were not stored in time");
  }
  return first_failure_;
}

absl::Status Producer::Commit() {
  RETURN_IF_ERROR(Flush());
  const Error error = Persist(
      [this](int timeout_ms) { return rd_kafka_commit_transaction(client_->get(), timeout_ms); });
  in_doubt_ = error != nullptr;
  must_abort_ = in_doubt_ && rd_kafka_error_txn_requires_abort(error.get()) != 0;
  // A broker that is busy fencing this producer gives no reason. Its answer to the abort does.
  if (must_abort_ && rd_kafka_error_code(error.get()) == RD_KAFKA_RESP_ERR_UNKNOWN) {
    absl::SleepFor(absl::Milliseconds(kSliceMs));
    Settle();
  }
  absl::Status status = Failure(error);
  // A commit that timed out goes on in the background, and a fatal error says nothing of it.
  if (in_doubt_ && !must_abort_ && OutcomeOf(status) == Outcome::kUnavailable)
    return ReplyLost(status.message());
  return status;
}

bool Producer::Settle() {
  if (std::exchange(must_abort_, false) && !interrupted_)
    in_doubt_ = Error(rd_kafka_abort_transaction(client_->get(), kLongSliceMs)) != nullptr;
  return !in_doubt_;
}

Error Producer::Persist(absl::FunctionRef<rd_kafka_error_t*(int)> call) {
  for (const absl::Time deadline = absl::Now() + timeout_;;) {
    const absl::Time next_call = absl::Now() + absl::Milliseconds(kSliceMs);
    Error error(call(kSliceMs));
    const bool repeat = error != nullptr && rd_kafka_error_txn_requires_abort(error.get()) == 0 &&
                        rd_kafka_error_is_retriable(error.get()) != 0;
    if (!repeat || interrupted_ || absl::Now() > deadline) return error;
    absl::SleepFor(next_call - absl::Now());
  }
}

absl::Status Producer::Failure(const Error& error) {
  if (error == nullptr) return absl::OkStatus();
  client_->ServeEvents();
  return Failure(rd_kafka_error_code(error.get()), rd_kafka_error_string(error.get()));
}

absl::Status Producer::Failure(rd_kafka_resp_err_t code, std::string_view cause) {
  std::array<char, 512> fatal_cause{};
  if (const rd_kafka_resp_err_t fatal =
          rd_kafka_fatal_error(client_->get(), fatal_cause.data(), fatal_cause.size())) {
    code = fatal;
    cause = fatal_cause.data();
  }
  switch (code) {
    case RD_KAFKA_RESP_ERR__FENCED:
    case RD_KAFKA_RESP_ERR_PRODUCER_FENCED:
    case RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH:
      return Fenced(
          "Kafka has ended this producer, for a successor or because its transaction timed out");
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
      return Denied("Kafka: this principal may not use the transactional ID ", id_,
                    "; grant it Write on the prefix ", id_.substr(0, id_.rfind('/') + 1));
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
      return NeedsOperator(
          "Kafka: transaction.timeout.ms is above the broker's transaction.max.timeout.ms; lower "
          "it");
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
      return NeedsOperator("Kafka: ", cause);
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
      return Unavailable("Kafka: ", cause, "; grant this principal Write on it");
    default:
      break;
  }
  const std::string unreachable = client_->last_error();
  const bool no_answer = code == RD_KAFKA_RESP_ERR__TIMED_OUT ||
                         code == RD_KAFKA_RESP_ERR__MSG_TIMED_OUT ||
                         code == RD_KAFKA_RESP_ERR__TRANSPORT;
  return no_answer && !unreachable.empty() ? Unavailable("Kafka cannot be reached: ", unreachable)
                                           : Unavailable("Kafka: ", cause);
}

}  // namespace oncesink::kafka
