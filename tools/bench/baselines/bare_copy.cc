// The least that copies a topic exactly once: consume, produce, and commit the group's offsets in
// the same transaction. It parses nothing and drops no duplicates.
//
//   bare_copy BROKERS FROM TO RECORDS RECORDS_PER_TRANSACTION

#include <array>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>

#include "librdkafka/rdkafka.h"

namespace {

constexpr int kTimeoutMs = 60'000;

void Require(bool ok, const char* problem) {
  if (ok) return;
  std::fprintf(stderr, "bare_copy: %s\n", problem);
  std::_Exit(EXIT_FAILURE);
}

void Require(rd_kafka_error_t* error) { Require(error == nullptr, rd_kafka_error_string(error)); }
void Require(rd_kafka_resp_err_t code) {
  Require(code == RD_KAFKA_RESP_ERR_NO_ERROR, rd_kafka_err2str(code));
}

rd_kafka_t* Connect(rd_kafka_type_t type, const char* brokers,
                    std::initializer_list<std::pair<const char*, const char*>> properties) {
  std::array<char, 512> error{};
  rd_kafka_conf_t* conf = rd_kafka_conf_new();
  const auto set = [&](const char* name, const char* value) {
    Require(rd_kafka_conf_set(conf, name, value, error.data(), error.size()) == RD_KAFKA_CONF_OK,
            error.data());
  };
  set("bootstrap.servers", brokers);
  set("reconnect.backoff.ms", "20");
  for (const auto& [name, value] : properties) set(name, value);
  rd_kafka_t* handle = rd_kafka_new(type, conf, error.data(), error.size());
  Require(handle != nullptr, error.data());
  // Or librdkafka would look for its coordinator only after half a second.
  const rd_kafka_metadata_t* metadata = nullptr;
  Require(rd_kafka_metadata(handle, 0, nullptr, &metadata, kTimeoutMs));
  rd_kafka_metadata_destroy(metadata);
  return handle;
}

void Commit(rd_kafka_t* consumer, rd_kafka_t* producer) {
  rd_kafka_topic_partition_list_t* positions = nullptr;
  Require(rd_kafka_assignment(consumer, &positions));
  Require(rd_kafka_position(consumer, positions));
  rd_kafka_consumer_group_metadata_t* group = rd_kafka_consumer_group_metadata(consumer);
  Require(rd_kafka_send_offsets_to_transaction(producer, positions, group, -1));
  Require(rd_kafka_commit_transaction(producer, -1));
  rd_kafka_consumer_group_metadata_destroy(group);
  rd_kafka_topic_partition_list_destroy(positions);
}

}  // namespace

int main(int argc, char** argv) {
  Require(argc == 6, "usage: bare_copy BROKERS FROM TO RECORDS RECORDS_PER_TRANSACTION");
  const char* brokers = argv[1];
  const char* to = argv[3];
  const int64_t records = std::strtoll(argv[4], nullptr, 10);
  const int64_t per_transaction = std::strtoll(argv[5], nullptr, 10);

  // Tuned as oncesink's own clients are.
  rd_kafka_t* consumer = Connect(RD_KAFKA_CONSUMER, brokers,
                                 {{"group.id", to},
                                  {"enable.auto.commit", "false"},
                                  {"auto.offset.reset", "earliest"},
                                  {"check.crcs", "true"},
                                  {"fetch.queue.backoff.ms", "5"}});
  rd_kafka_topic_partition_list_t* topics = rd_kafka_topic_partition_list_new(1);
  rd_kafka_topic_partition_list_add(topics, argv[2], RD_KAFKA_PARTITION_UA);
  Require(rd_kafka_subscribe(consumer, topics));
  rd_kafka_t* producer = Connect(RD_KAFKA_PRODUCER, brokers,
                                 {{"transactional.id", to},
                                  {"partitioner", "murmur2_random"},
                                  {"retry.backoff.ms", "20"},
                                  {"queue.buffering.max.messages", "0"}});
  Require(rd_kafka_init_transactions(producer, -1));
  rd_kafka_topic_t* destination = rd_kafka_topic_new(producer, to, nullptr);
  rd_kafka_queue_t* queue = rd_kafka_queue_get_consumer(consumer);

  std::array<rd_kafka_message_t*, 64> messages{};
  for (int64_t copied = 0; copied < records;) {
    Require(rd_kafka_begin_transaction(producer));
    for (const int64_t end = std::min(copied + per_transaction, records); copied < end;) {
      const ssize_t count = rd_kafka_consume_batch_queue(
          queue, kTimeoutMs, messages.data(), std::min<size_t>(messages.size(), end - copied));
      Require(count > 0, "no records came");
      for (rd_kafka_message_t* message : std::span(messages).first(count)) {
        Require(message->err);
        Require(rd_kafka_produce(destination, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY,
                                 message->payload, message->len, message->key, message->key_len,
                                 nullptr) == 0,
                "cannot produce");
        rd_kafka_message_destroy(message);
      }
      copied += count;
    }
    Commit(consumer, producer);
  }
  std::_Exit(EXIT_SUCCESS);
}
