#include "sinks/kafka/kafka.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/arena.h"
#include "idempotency/ledger/kafka_ledger.h"
#include "sinks/kafka/config.h"
#include "sinks/kafka/destinations.h"

namespace oncesink::kafka_sink {
namespace {

// A transaction costs tens of milliseconds whatever it holds.
constexpr BatchLimits kBatch = {
    .max_records = 50'000, .max_bytes = 32 << 20, .linger = absl::Milliseconds(5)};

// Each refusal may hide another. After this many transactions, the batch ends at the first.
constexpr int kFullAttempts = 3;

class KafkaSink final : public Sink {
 public:
  KafkaSink(std::shared_ptr<const Config> config, SinkContext context)
      : config_(std::move(config)),
        context_(std::move(context)),
        ledger_(config_->PropertiesBeside(context_.kafka), context_.ledger, context_.log),
        destinations_(*config_, context_, ledger_) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    ASSIGN_OR_RETURN(std::vector<std::string> notes, destinations_.Check(topics));
    RETURN_IF_ERROR(ledger_.CheckAccess(context_.only_checking));
    return notes;
  }

  Ledger& ledger() override { return ledger_; }

  absl::Status Commit(const Lease& lease, Batch& batch) override {
    destinations_.Refresh();
    for (int attempt = 1;; ++attempt) {
      RETURN_IF_ERROR(Prepare(batch));
      absl::Cleanup abort = [this] { ledger_.Abort(); };
      ASSIGN_OR_RETURN(kafka::Producer * producer, ledger_.Begin(lease, batch.StartingPositions()));
      absl::Status status = Send(*producer, batch);
      if (!status.ok() && producer->refusals().empty()) return status;
      std::move(abort).Cancel();
      if (status.ok()) return status;
      Heed(*producer, batch, attempt >= kFullAttempts);
      RETURN_IF_ERROR(ledger_.Renew());
    }
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) override {
    rendered_.Clear();
    std::string topic;
    RETURN_IF_ERROR(At("sink.topic", config_->topic.Render(record, topic)));
    RETURN_IF_ERROR(At("sink.topic", config::CheckName(topic)));
    ASSIGN_OR_RETURN(const kafka::Outgoing out, Compose(record, topic));
    return absl::StrCat("topic ", topic, out.key ? ", key " : ", no key", out.key.value_or(""),
                        "\n", out.value.value_or("(tombstone)"));
  }

  void Interrupt() override { ledger_.Interrupt(); }

 private:
  // Fills outgoing_. What can be foreseen is rejected here, since a refusal costs the transaction.
  absl::Status Prepare(Batch& batch) {
    outgoing_.clear();
    rendered_.Clear();
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!batch.is_write(i)) continue;
      absl::StatusOr<kafka::Outgoing> record = Translate(batch.record(i));
      if (IsBadData(record.status())) {
        batch.Reject(i, record.status().message());
        continue;
      }
      RETURN_IF_ERROR(record.status());
      outgoing_.emplace_back(*record).tag = i;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<kafka::Outgoing> Compose(const Record& record, std::string_view topic) {
    kafka::Outgoing out = {.topic = topic,
                           .key = record.key_bytes,
                           .value = record.value_bytes,
                           .headers = record.headers,
                           .timestamp_ms = record.timestamp_ms};
    if (config_->key) RETURN_IF_ERROR(At("sink.key", Render(*config_->key, record, out.key)));
    if (config_->value && record.is_tombstone()) out.value.reset();
    if (config_->value && out.value)
      RETURN_IF_ERROR(At("sink.value", Render(*config_->value, record, out.value)));
    // A change event that is copied whole deletes nothing, and nor does a record with no key.
    if (record.is_tombstone() && !out.value && out.key) {
      RETURN_IF_ERROR(At("sink.topic", config_->topic.CheckFindsDeleted(record)));
      if (config_->key) RETURN_IF_ERROR(At("sink.key", config_->key->CheckFindsDeleted(record)));
    }
    return out;
  }

  absl::StatusOr<kafka::Outgoing> Translate(const Record& record) {
    ASSIGN_OR_RETURN(const kafka::TopicSettings* to, destinations_.For(record));
    ASSIGN_OR_RETURN(kafka::Outgoing out, Compose(record, to->topic.name));
    if (!out.key && to->cleanup_policy.contains("compact"))
      return BadData("the record has no key, which the compacted topic ", out.topic,
                     " needs; set sink.key");
    // At random, as other producers place them, they would lose their order.
    if (!out.key) out.partition = record.partition->index % to->topic.partitions;
    if (out.batch_bytes() > to->max_batch_bytes && !compresses_) {
      return BadData("the record is too large: it takes ", out.batch_bytes(),
                     " bytes, and max.message.bytes of topic ", out.topic, " is ",
                     to->max_batch_bytes);
    }
    return out;
  }

  // A template that is only an optional hole, with nothing to fill it, gives null.
  absl::Status Render(const Template& text, const Record& record,
                      std::optional<std::string_view>& bytes) {
    scratch_.clear();
    RETURN_IF_ERROR(text.Render(record, scratch_));
    Selector::Scratch digits;
    const bool is_null = scratch_.empty() && text.only_hole() != nullptr &&
                         text.only_hole()->selector.Pick(record, digits).is_nullish();
    bytes = is_null ? std::nullopt : std::optional(rendered_.Copy(scratch_));
    return absl::OkStatus();
  }

  absl::Status Send(kafka::Producer& producer, Batch& batch) {
    for (const kafka::Outgoing& record : outgoing_) {
      batch.PrefetchAfter(*record.tag);
      RETURN_IF_ERROR(producer.Send(record));
    }
    return ledger_.Commit(batch.Update());
  }

  // Changes the batch, or how it is sent, so that the next transaction gets further.
  void Heed(const kafka::Producer& producer, Batch& batch, bool only_first) {
    std::vector<kafka::Refusal> refusals = producer.refusals();
    std::ranges::sort(refusals, {}, &kafka::Refusal::tag);
    for (const auto& [i, too_large, reason] : refusals) {
      if (i >= batch.size() || !batch.is_write(i)) continue;
      // It may have shared its batch, and be innocent.
      if (too_large &&
          std::ranges::lower_bound(outgoing_, i, {}, &kafka::Outgoing::tag)->batch_bytes() <=
              producer.max_batch_bytes()) {
        ledger_.LimitBatches(producer.max_batch_bytes() / 2);
        continue;
      }
      if (only_first) batch.Truncate(i + 1);
      batch.Reject(i, reason);
    }
  }

  const std::shared_ptr<const Config> config_;
  const SinkContext context_;
  const bool compresses_ = kafka::Compresses(config_->PropertiesBeside(context_.kafka));
  KafkaLedger ledger_;
  Destinations destinations_;
  // Of the batch at hand, and kept for their memory.
  std::vector<kafka::Outgoing> outgoing_;
  Arena rendered_;
  std::string scratch_;
};

SinkConfig Configure(const std::shared_ptr<const Config>& config) {
  return {.make =
              [config](const SinkContext& context) {
                return std::make_unique<KafkaSink>(config, context);
              },
          .batch = kBatch,
          .forwards_records = true};
}

}  // namespace

SinkType Type() { return MakeSinkType<Config>("kafka", DeclareConfig, CheckConfig, Configure); }

}  // namespace oncesink::kafka_sink
