#include "clients/kafka/client.h"

#include <syslog.h>

#include <algorithm>
#include <array>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "clients/libraries.h"

namespace oncesink::kafka {
namespace {

constexpr int16_t kFetchApi = 1;
constexpr int16_t kMetadataApi = 3;
constexpr int16_t kEndTxnApi = 26;
constexpr int kLongestReconnectBackoffMs = 2000;
constexpr int64_t kLeastMessageMaxBytes = 1000;
// Our own messages tell of these once, and not for each handle and attempt.
constexpr std::string_view kToldByUs[] = {"FAIL",      "CONFWARN", "TXNERR", "FATAL",
                                          "TERMINATE", "ADDPARTS", "GETPID"};

Client& From(void* opaque) { return *static_cast<Client*>(opaque); }

// librdkafka refuses a consumer whose fetches are smaller than message.max.bytes, which only a
// producer needs. A broker sends a larger batch all the same.
void AllowSmallFetches(Client::Values& values) {
  const auto number = [&](const std::string& name, int64_t fallback) {
    int64_t parsed = 0;
    return values.contains(name) && absl::SimpleAtoi(values[name], &parsed) ? parsed : fallback;
  };
  const int64_t message_bytes = number("message.max.bytes", kUsualBatchBytes);
  const int64_t fetch_bytes = number("fetch.max.bytes", message_bytes);
  if (fetch_bytes < message_bytes)
    values["message.max.bytes"] = absl::StrCat(std::max(fetch_bytes, kLeastMessageMaxBytes));
}

}  // namespace

void PartitionList::Add(const Partition& partition, int64_t offset, int32_t leader_epoch) {
  rd_kafka_topic_partition_t* added =
      rd_kafka_topic_partition_list_add(get(), partition.topic.c_str(), partition.index);
  added->offset = offset;
  rd_kafka_topic_partition_set_leader_epoch(added, leader_epoch);
}

absl::StatusOr<std::unique_ptr<Client>> Client::Create(Setup setup) {
  std::unique_ptr<Client> client(new Client(std::move(setup)));
  RETURN_IF_ERROR(client->Start());
  return client;
}

absl::Status Client::Start() {
  int backoff_ms = 0;
  std::ignore =
      absl::SimpleAtoi(PropertyOr(setup_.properties, "reconnect.backoff.ms", "0"), &backoff_ms);
  Values values = setup_.defaults;
  values.insert(
      {{"client.id", "oncesink"},
       {"log.thread.name", "false"},
       {"socket.keepalive.enable", "true"},
       // Half of this passes before each new handle connects.
       {"reconnect.backoff.ms", "20"},
       // librdkafka refuses one below the first backoff.
       {"reconnect.backoff.max.ms", absl::StrCat(std::max(backoff_ms, kLongestReconnectBackoffMs))},
       {"topic.metadata.refresh.interval.ms", "10000"}});
  for (const auto& [name, value] : setup_.properties) {
    if (IsAwsProperty(name) || (IsGroupProperty(name) && !setup_.joins_group)) continue;
    ASSIGN_OR_RETURN(values[name], value.Get());
  }
  for (const auto& [name, value] : setup_.fixed) values[name] = value;
  if (!setup_.on_failed_delivery) AllowSmallFetches(values);
  RETURN_IF_ERROR(PrepareLogin(values));

  rd_kafka_conf_t* conf = rd_kafka_conf_new();
  absl::Cleanup destroy_conf = [conf] { rd_kafka_conf_destroy(conf); };
  std::array<char, 512> error{};
  for (const auto& [name, value] : values) {
    if (rd_kafka_conf_set(conf, name.c_str(), value.c_str(), error.data(), error.size()) !=
        RD_KAFKA_CONF_OK) {
      return NeedsOperator("kafka.", name, ": ", error.data());
    }
  }
  SetCallbacks(conf);
  handle_ = rd_kafka_new(setup_.on_failed_delivery ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER, conf,
                         error.data(), error.size());
  if (handle_ == nullptr) return NeedsOperator("kafka: ", error.data());
  std::move(destroy_conf).Cancel();
  // Otherwise the first token would come only with a poll, and every call before it would time out.
  if (msk_login_ != nullptr) {
    if (const Error failure{rd_kafka_sasl_background_callbacks_enable(handle_)})
      return NeedsOperator("kafka: ", rd_kafka_error_string(failure.get()));
  }

  consumer_queue_.reset(rd_kafka_queue_get_consumer(handle_));
  if (consumer_queue_ != nullptr && setup_.on_ready) {
    rd_kafka_queue_cb_event_enable(
        consumer_queue(), [](rd_kafka_t*, void* self) { From(self).setup_.on_ready(); }, this);
  }
  return absl::OkStatus();
}

absl::Status Client::PrepareLogin(Values& values) {
  // For a token endpoint, libcurl's own choice is the bundle of the environment that it was built
  // in.
  if (const std::string bundle = SystemCaFile();
      !bundle.empty() && !values.contains("https.ca.pem"))
    values.try_emplace("https.ca.location", bundle);
  if (!LogsInToMsk(setup_.properties)) return absl::OkStatus();
  ASSIGN_OR_RETURN(msk_login_, MskLogin::Create(setup_.properties));
  values.erase("sasl.mechanisms");
  values["sasl.mechanism"] = "OAUTHBEARER";
  values.try_emplace("security.protocol", "SASL_SSL");
  return absl::OkStatus();
}

void Client::SetCallbacks(rd_kafka_conf_t* conf) {
  rd_kafka_conf_set_opaque(conf, this);
  if (msk_login_ != nullptr) {
    rd_kafka_conf_enable_sasl_queue(conf, 1);
    rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf,
                                                   [](rd_kafka_t* handle, const char*, void* self) {
                                                     From(self).msk_login_->Refresh(handle);
                                                   });
  }
  rd_kafka_conf_set_log_cb(
      conf, [](const rd_kafka_t* handle, int level, const char* facility, const char* text) {
        const Setup& setup = From(rd_kafka_opaque(handle)).setup_;
        const bool told = std::ranges::contains(kToldByUs, std::string_view(facility));
        setup.log.Write(level <= LOG_WARNING && !told ? LogLevel::kWarning : LogLevel::kDebug,
                        absl::StrCat("Kafka: ", text));
      });
  rd_kafka_conf_set_error_cb(conf, [](rd_kafka_t*, int code, const char* reason, void* self) {
    From(self).OnError(static_cast<rd_kafka_resp_err_t>(code), reason);
  });
  // Group offsets are only a mirror, which the next commit mends.
  rd_kafka_conf_set_offset_commit_cb(
      conf, [](rd_kafka_t*, rd_kafka_resp_err_t, rd_kafka_topic_partition_list_t*, void*) {});
  if (setup_.on_failed_delivery) {
    rd_kafka_conf_set_dr_msg_cb(conf,
                                [](rd_kafka_t*, const rd_kafka_message_t* message, void* self) {
                                  if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
                                    From(self).setup_.on_failed_delivery(*message);
                                });
  }
  if (setup_.on_rebalance) {
    rd_kafka_conf_set_rebalance_cb(
        conf,
        [](rd_kafka_t*, rd_kafka_resp_err_t event, rd_kafka_topic_partition_list_t* partitions,
           void* self) { From(self).setup_.on_rebalance(event, partitions); });
  }
  rd_kafka_conf_interceptor_add_on_new(
      conf, "oncesink",
      [](rd_kafka_t* handle, const rd_kafka_conf_t*, void* self, char*, size_t) {
        const auto on_response = [](rd_kafka_t*, int, const char*, int32_t, int16_t api,
                                    int16_t version, int32_t, size_t size, int64_t,
                                    rd_kafka_resp_err_t code, void* client) {
          const Setup& setup = From(client).setup_;
          if (api == kMetadataApi && code == RD_KAFKA_RESP_ERR_NO_ERROR)
            From(client).metadata_version_ = version;
          if (api == kFetchApi && setup.on_fetch) setup.on_fetch(size);
          // The code is the transport's, and says nothing of what a broker has answered.
          if (api == kEndTxnApi && code != RD_KAFKA_RESP_ERR_NO_ERROR && setup.on_unanswered_end)
            setup.on_unanswered_end();
          return RD_KAFKA_RESP_ERR_NO_ERROR;
        };
        return rd_kafka_interceptor_add_on_response_received(handle, "oncesink", on_response, self);
      },
      this);
}

void Client::OnError(rd_kafka_resp_err_t code, const char* reason) {
  if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) return;
  if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && setup_.properties.contains("sasl.password")) {
    // The password may come from a file that has been rotated.
    const Error ignored(rd_kafka_sasl_set_credentials(
        handle_, PropertyOr(setup_.properties, "sasl.username", "").c_str(),
        PropertyOr(setup_.properties, "sasl.password", "").c_str()));
  }
  const absl::MutexLock lock(mutex_);
  last_error_ = reason;
}

std::string Client::last_error() const {
  const absl::MutexLock lock(mutex_);
  return last_error_;
}

void Client::DestroyInBackground(std::unique_ptr<Client> client) {
  rd_kafka_queue_cb_event_enable(client->consumer_queue(), nullptr, nullptr);
  std::thread([client = std::move(client)] mutable { client.reset(); }).detach();
}

Client::~Client() {
  if (handle_ == nullptr) return;
  if (consumer_queue_ != nullptr)
    rd_kafka_queue_cb_event_enable(consumer_queue(), nullptr, nullptr);
  consumer_queue_.reset();
  // Leaving a group can block, so a member does that beforehand, with a deadline.
  rd_kafka_destroy_flags(handle_, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

}  // namespace oncesink::kafka
