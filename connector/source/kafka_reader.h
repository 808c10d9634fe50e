#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/clock.h"
#include "clients/kafka/client.h"
#include "connector/config.h"
#include "connector/source/fetch_sizer.h"
#include "connector/source/source.h"

namespace oncesink {

// A consumer that is in no group, so it may go unread for as long as the sink is down.
//
// A broker holds a fetch until it has a record, or until the fetch's wait is over. A long wait
// makes a quiet topic cheap, but it stalls a busy one whenever a fetch leaves out a partition. A
// handle's wait is fixed, so the reader changes to an *idle handle* when nothing comes, and back
// under load.
class KafkaReader final : public Reader {
 public:
  // `wake` is called, from any thread, when Next has something to give.
  KafkaReader(const ConnectorConfig& config, std::function<void()> wake);
  ~KafkaReader() override { Close(); }

  absl::Status Start(absl::Span<const Position> from) override;
  absl::Status Next(Event& event) override;
  void Idle() override;

 private:
  absl::StatusOr<std::unique_ptr<kafka::Client>> NewHandle(kafka::Client::Setup setup) const;
  absl::Status Open();
  void ResetTraffic();
  void Close();
  void CountFetch(size_t bytes);
  absl::Status Resize();
  void OnNothingToRead();
  void FollowIdleHandle();
  void RestartQuietTime();
  kafka::Message TakeMessage();
  void FillRecord(Event& event);
  void FillCaughtUp(Event& event);
  absl::Status OnError();

  kafka::Client::Setup setup_;
  std::unique_ptr<kafka::Client> client_;
  std::vector<Position> at_;
  absl::flat_hash_map<std::pair<std::string_view, int32_t>, uint32_t> slots_;
  kafka::Message message_;
  std::vector<kafka::Message> taken_;  // Those after it, the next one last.
  std::vector<Header> headers_;
  std::string last_warning_;

  std::optional<FetchSizer> sizer_;  // Unless the user has set the size.
  std::atomic<int64_t> fetches_ = 0;
  std::atomic<int64_t> fetched_bytes_ = 0;
  std::atomic<int64_t> newest_fetch_bytes_ = 0;
  int64_t records_read_ = 0;
  int64_t bytes_read_ = 0;

  const SystemClock clock_;
  const bool may_use_idle_handle_;
  bool uses_idle_handle_ = false;
  bool has_had_message_ = false;  // Since the queue was last empty.
  absl::Duration quiet_since_;
  // It runs beside client_ until it has caught up on every partition, so no record waits for it.
  std::unique_ptr<kafka::Client> next_idle_handle_;
  absl::flat_hash_set<uint32_t> slots_caught_up_;  // By that handle.
};

}  // namespace oncesink
