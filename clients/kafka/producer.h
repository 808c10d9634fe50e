#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/header.h"
#include "clients/kafka/client.h"

namespace oncesink::kafka {

// A record to send. It owns no memory.
struct Outgoing {
  std::string_view topic;
  int32_t partition = RD_KAFKA_PARTITION_UA;  // By default the key's.
  std::optional<std::string_view> key;
  std::optional<std::string_view> value;
  absl::Span<const Header> headers;
  int64_t timestamp_ms = 0;   // By default now.
  std::optional<size_t> tag;  // Names it in a Refusal.

  // Returns the size of an uncompressed batch that holds only this record.
  int64_t batch_bytes() const;
};

// A record that the broker would not take because of what it is, or of what it was sent with.
struct Refusal {
  size_t tag = 0;
  bool too_large = false;  // Said of its whole batch.
  std::string reason;
};

// An idempotent producer. Every wait is bounded. After a failure it must be thrown away. One thread
// at a time uses it.
class Producer {
 public:
  struct Setup {
    Properties properties;
    Log log;
    std::string transactional_id;
    // librdkafka cannot split a batch that turns out too large for its topic.
    int64_t max_batch_bytes = kUsualBatchBytes;
  };

  // With a transactional ID, this fences its earlier holders and settles their transaction.
  // `interrupted` fails the current wait and every later one.
  static absl::StatusOr<std::unique_ptr<Producer>> Create(const Setup& setup,
                                                          const std::atomic<bool>& interrupted);
  ~Producer();

  // Fails if the producer may_end_late.
  absl::Status Begin();
  // Copies the record into the queue, whose size the caller bounds.
  absl::Status Send(const Outgoing& record);
  // Waits until every record is stored or has failed.
  absl::Status Flush();
  // If the answer does not come, the status is ReplyLost.
  absl::Status Commit();
  // Aborts the open transaction, if there is one. Returns whether none is left in doubt.
  bool Settle();

  // Returns whether a request to end a transaction went unanswered, and may still reach the broker.
  // It does not say which transaction it is for, so it would end this producer's next one halfway.
  // A commit that was repeated and succeeded stands, but the next needs another transactional ID.
  bool may_end_late() const { return may_end_late_; }
  // Returns what made Flush fail, where that may be the fault of single records.
  const std::vector<Refusal>& refusals() const { return refusals_; }
  int64_t max_batch_bytes() const { return max_batch_bytes_; }

 private:
  explicit Producer(const std::atomic<bool>& interrupted) : interrupted_(interrupted) {}

  absl::Status Connect();
  rd_kafka_topic_t* HandleOf(std::string_view topic);
  void OnFailedDelivery(const rd_kafka_message_t& message);
  Error Persist(absl::FunctionRef<rd_kafka_error_t*(int timeout_ms)> call);
  absl::Status Failure(rd_kafka_resp_err_t code, std::string_view cause);
  absl::Status Failure(const Error& error);

  const std::atomic<bool>& interrupted_;
  std::string id_;
  absl::Duration timeout_;
  int64_t max_batch_bytes_ = 0;
  bool must_abort_ = false;
  bool in_doubt_ = false;
  std::atomic<bool> may_end_late_ = false;
  absl::Status first_failure_;
  std::vector<Refusal> refusals_;
  std::unique_ptr<Client> client_;
  absl::flat_hash_map<std::string, TopicHandle> topics_;
};

}  // namespace oncesink::kafka
