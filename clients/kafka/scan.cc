#include "clients/kafka/scan.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"

namespace oncesink::kafka {
namespace {

constexpr int kPollMs = 20;
constexpr absl::Duration kLongestSilence = absl::Seconds(15);

}  // namespace

Client::Setup ScanningSetup(Properties properties, Log log) {
  return {.properties = std::move(properties),
          .log = std::move(log),
          .defaults = {{"check.crcs", "true"},
                       {"queued.max.messages.kbytes", "8192"},
                       {"fetch.queue.backoff.ms", "2"},
                       {"fetch.error.backoff.ms", "20"}},
          .fixed = {{"isolation.level", "read_committed"},
                    {"enable.auto.commit", "false"},
                    {"enable.auto.offset.store", "false"},
                    {"enable.partition.eof", "true"},
                    {"auto.offset.reset", "error"},
                    // The end of a partition is known only once a fetch has come back empty.
                    {"fetch.min.bytes", "1"},
                    {"fetch.wait.max.ms", "5"}}};
}

absl::StatusOr<NextOffset> Scan(Admin& admin, const ScanRange& range,
                                absl::FunctionRef<absl::Status(const Scanned&)> visit) {
  NextOffset next = range.from;
  if (next >= range.until) return next;
  const Partition& partition = range.partition;
  const TopicHandle topic(
      rd_kafka_topic_new(admin.client().get(), partition.topic.c_str(), nullptr));
  const Queue queue(rd_kafka_queue_new(admin.client().get()));
  if (rd_kafka_consume_start_queue(topic.get(), partition.index, std::to_underlying(next),
                                   queue.get()) != 0)
    return admin.Failure(rd_kafka_last_error(), absl::StrCat(partition));
  const absl::Cleanup stop = [&] { rd_kafka_consume_stop(topic.get(), partition.index); };

  absl::Time heard_at = absl::Now();
  bool blocked = false;
  while (next < range.until) {
    const Message message(rd_kafka_consume_queue(queue.get(), kPollMs));
    if (admin.interrupted()) return admin.Failure(RD_KAFKA_RESP_ERR__INTR);
    if (message == nullptr) {
      if (absl::Now() - heard_at < (blocked ? range.patience : kLongestSilence)) continue;
      if (blocked) break;
      return admin.Failure(RD_KAFKA_RESP_ERR__TIMED_OUT, absl::StrCat(partition));
    }
    blocked = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (blocked) {
      next = std::max(next, NextOffset{message->offset});
    } else if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
      return admin.Failure(message->err, absl::StrCat(partition));
    } else {
      const Offset offset{message->offset};
      RETURN_IF_ERROR(visit({offset, BytesOf(message->key, message->key_len).value_or(""),
                             BytesOf(message->payload, message->len), message.get()}));
      next = After(offset);
    }
    heard_at = absl::Now();
  }
  return next;
}

}  // namespace oncesink::kafka
