#include "sinks/kafka/kafka.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "idempotency/ledger/kafka_ledger.h"
#include "sinks/kafka/config.h"
#include "sinks/kafka/destinations.h"
#include "sinks/kafka/encoder.h"
#include "sinks/kafka/read_back.h"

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
        ledger_(config_->PropertiesBeside(context_), context_.ledger, context_.log),
        destinations_(*config_, context_, ledger_) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    ASSIGN_OR_RETURN(std::vector<std::string> notes, destinations_.Check(topics));
    RETURN_IF_ERROR(ledger_.CheckAccess(context_.only_checking));
    return notes;
  }

  Ledger& ledger() override { return ledger_; }

  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch,
                                                  const Verdicts& judged) override {
    auto records = std::make_unique<EncodedRecords>(*config_, batch, judged);
    for (size_t i = 0; i < records->verdicts.size(); ++i) records->WriteAt(i);
    return records;
  }

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    auto& records = static_cast<EncodedRecords&>(encoded);
    destinations_.Refresh();
    for (int attempt = 1;; ++attempt) {
      RETURN_IF_ERROR(FitToTopics(batch, records));
      absl::Cleanup abort = [this] { ledger_.Abort(); };
      ASSIGN_OR_RETURN(kafka::Producer * producer,
                       ledger_.Begin(batch.lease, StartingPositions(batch, records.verdicts)));
      absl::StatusOr<LedgerUpdate> update = Send(*producer, batch, records);
      if (!update.ok() && producer->refusals().empty()) return update.status();
      std::move(abort).Cancel();
      if (update.ok()) return Committed{std::move(records.verdicts), *std::move(update)};
      OnRefusals(*producer, records, /*only_first=*/attempt >= kFullAttempts);
      RETURN_IF_ERROR(ledger_.Renew());
    }
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) override {
    RecordEncoder encoder(*config_);
    ASSIGN_OR_RETURN(const kafka::Outgoing out, encoder.Encode(record));
    RETURN_IF_ERROR(At("sink.topic", config::CheckName(out.topic)));
    return absl::StrCat("topic ", out.topic, out.key ? ", key " : ", no key", out.key.value_or(""),
                        "\n", out.value.value_or("(tombstone)"));
  }

  void Interrupt() override { ledger_.Interrupt(); }

 private:
  // What the topics' settings rule out is rejected here, since a refusal costs the transaction.
  absl::Status FitToTopics(const Batch& batch, EncodedRecords& records) {
    for (size_t i = 0; i < records.verdicts.size(); ++i) {
      kafka::Outgoing* out = records.WriteAt(i);
      if (out == nullptr) continue;
      const absl::Status status = FitToTopic(batch.record(i), *out);
      if (!IsBadData(status)) RETURN_IF_ERROR(status);
      if (!status.ok()) records.verdicts.Reject(i, status.message());
    }
    return absl::OkStatus();
  }

  absl::Status FitToTopic(const Record& record, kafka::Outgoing& out) {
    ASSIGN_OR_RETURN(const kafka::TopicSettings* to, destinations_.SettingsOf(out.topic));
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
    return absl::OkStatus();
  }

  // Returns the update that it has committed with the records.
  absl::StatusOr<LedgerUpdate> Send(kafka::Producer& producer, const Batch& batch,
                                    EncodedRecords& records) {
    for (size_t i = 0; i < records.verdicts.size(); ++i) {
      batch.PrefetchAfter(i);
      if (const kafka::Outgoing* out = records.WriteAt(i)) RETURN_IF_ERROR(producer.Send(*out));
    }
    LedgerUpdate update = UpdateFor(batch, records.verdicts);
    RETURN_IF_ERROR(ledger_.Commit(update));
    return update;
  }

  // Changes the verdicts, or how records are sent, so that the next transaction gets further.
  void OnRefusals(const kafka::Producer& producer, EncodedRecords& records, bool only_first) {
    Verdicts& verdicts = records.verdicts;
    std::vector<kafka::Refusal> refusals = producer.refusals();
    std::ranges::sort(refusals, {}, &kafka::Refusal::tag);
    for (const auto& [i, too_large, reason] : refusals) {
      const kafka::Outgoing* out = records.WriteAt(i);
      if (out == nullptr) continue;
      // It may have shared its batch, and be innocent.
      if (too_large && out->batch_bytes() <= producer.max_batch_bytes()) {
        ledger_.LimitBatches(producer.max_batch_bytes() / 2);
        continue;
      }
      if (only_first && i + 1 < verdicts.size()) verdicts.EndBefore(i + 1);
      verdicts.Reject(i, reason);
    }
  }

  const std::shared_ptr<const Config> config_;
  const SinkContext context_;
  const bool compresses_ = kafka::Compresses(config_->PropertiesBeside(context_));
  KafkaLedger ledger_;
  Destinations destinations_;
};

SinkConfig Configure(const std::shared_ptr<const Config>& config) {
  return {.make =
              [config](const SinkContext& context) {
                return std::make_unique<KafkaSink>(config, context);
              },
          .read_back = std::bind_front(MakeReadBack, config),
          .batch = kBatch,
          .forwards_records = true};
}

}  // namespace

SinkType Type() { return MakeSinkType<Config>("kafka", DeclareConfig, CheckConfig, Configure); }

}  // namespace oncesink::kafka_sink
