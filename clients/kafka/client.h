#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "base/header.h"
#include "base/log.h"
#include "base/owned.h"
#include "base/partition.h"
#include "base/status.h"
#include "clients/kafka/msk_login.h"
#include "clients/kafka/settings.h"
#include "librdkafka/rdkafka.h"

namespace oncesink::kafka {

using Queue = Owned<rd_kafka_queue_t, rd_kafka_queue_destroy>;
using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;
using Message = Owned<rd_kafka_message_t, rd_kafka_message_destroy>;
using Error = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;
using TopicHandle = Owned<rd_kafka_topic_t, rd_kafka_topic_destroy>;

// What a broker takes in one batch, unless it is told otherwise.
inline constexpr int64_t kUsualBatchBytes = 1'000'000;

inline std::optional<std::string_view> BytesOf(const void* data, size_t size) {
  if (data == nullptr) return std::nullopt;
  return std::string_view(static_cast<const char*>(data), size);
}

// Replaces `headers` with the message's, which point into it.
inline void ReadHeaders(const rd_kafka_message_t& message, std::vector<Header>& headers) {
  headers.clear();
  rd_kafka_headers_t* all = nullptr;
  if (rd_kafka_message_headers(&message, &all) != RD_KAFKA_RESP_ERR_NO_ERROR) return;
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  while (rd_kafka_header_get_all(all, headers.size(), &name, &value, &size) ==
         RD_KAFKA_RESP_ERR_NO_ERROR)
    headers.push_back({name, BytesOf(value, size)});
}

// Owns one of librdkafka's lists of partitions.
class PartitionList {
 public:
  PartitionList() : list_(rd_kafka_topic_partition_list_new(0)) {}

  void Add(const Partition& partition, int64_t offset = RD_KAFKA_OFFSET_INVALID,
           int32_t leader_epoch = kNoLeaderEpoch);

  rd_kafka_topic_partition_list_t* get() const { return list_.get(); }

 private:
  Owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy> list_;
};

inline absl::Span<const rd_kafka_topic_partition_t> Elements(
    const rd_kafka_topic_partition_list_t* list) {
  return {list->elems, static_cast<size_t>(list->cnt)};
}

// A librdkafka handle, which also serves for admin requests. It is thread-safe.
class Client {
 public:
  using Values = std::map<std::string, std::string>;

  struct Setup {
    Properties properties;
    Log log;
    Values defaults;  // The user's properties win over these,
    Values fixed;     // and these over the user's.
    bool joins_group = false;
    // Runs inside a poll.
    std::function<void(rd_kafka_resp_err_t, rd_kafka_topic_partition_list_t*)> on_rebalance;
    // Runs on librdkafka's threads, with the size of each fetch response as it was sent.
    std::function<void(size_t)> on_fetch;
    // Runs on librdkafka's threads, when a request to end a transaction times out or loses its
    // connection. librdkafka then sends it again.
    std::function<void()> on_unanswered_end;
    // Runs on librdkafka's threads, when there is something to poll.
    std::function<void()> on_ready;
    // Makes the handle a producer. Runs inside a poll or a flush.
    std::function<void(const rd_kafka_message_t&)> on_failed_delivery;
  };

  static absl::StatusOr<std::unique_ptr<Client>> Create(Setup setup);
  ~Client();
  // Destroying a handle waits for its coordinator, so one that is cut off gets a thread for that.
  static void DestroyInBackground(std::unique_ptr<Client> client);

  rd_kafka_t* get() const { return handle_; }
  // It is null without a group.id.
  rd_kafka_queue_t* consumer_queue() const { return consumer_queue_.get(); }

  // Drains the errors that the handle has queued.
  void ServeEvents() { rd_kafka_poll(handle_, 0); }
  // Returns why a broker was last out of reach.
  std::string last_error() const;
  // Returns the version of the last answer about topics, or -1 before the first.
  int metadata_version() const { return metadata_version_; }

 private:
  explicit Client(Setup setup) : setup_(std::move(setup)) {}

  absl::Status Start();
  absl::Status PrepareLogin(Values& values);
  void SetCallbacks(rd_kafka_conf_t* conf);
  void OnError(rd_kafka_resp_err_t code, const char* reason);

  const Setup setup_;
  std::unique_ptr<MskLogin> msk_login_;
  rd_kafka_t* handle_ = nullptr;
  Queue consumer_queue_;
  std::atomic<int> metadata_version_ = -1;
  mutable absl::Mutex mutex_;
  std::string last_error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace oncesink::kafka
