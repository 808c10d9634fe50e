#include "absl/log/check.h"
#include "absl/strings/substitute.h"
#include "clients/kafka/scan.h"
#include "sinks/kafka/kafka.h"
#include "tests/servers/scratch_topics.h"
#include "tests/support/sink_contract.h"

namespace oncesink {
namespace {

class KafkaRig final : public SinkRig {
 public:
  // With compression, only the broker can tell that a record is too large.
  explicit KafkaRig(std::string compression) : compression_(std::move(compression)) {
    CHECK_OK(topics_.admin().Ensure({output_.topic, 1, {{"max.message.bytes", "8000"}}}));
  }

  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    const std::string json =
        absl::Substitute(R"({"type": "kafka", "topic": "$0", "kafka.compression.type": "$1"})",
                         output_.topic, compression_);
    return ParseSinkConfig(kafka_sink::Type(), json)
        .make({.ledger = {ledger_name, topics_.prefix()},
               .log = Log(),
               .kafka = topics_.properties()});
  }

  std::vector<std::string> Stored() override {
    std::vector<std::string> ids;
    const NextOffset end = topics_.admin().OffsetsAt({output_}, Edge::kEnd)->at(output_);
    CHECK_OK(kafka::Scan(topics_.admin(), {output_, {}, end, absl::Minutes(1)},
                         [&](const kafka::Scanned& record) {
                           ids.emplace_back(record.key);
                           return absl::OkStatus();
                         }));
    return ids;
  }

  std::string RefusedNumber() const override {
    std::string digits = "1";
    for (uint64_t state = 1; digits.size() < 40'000; state = state * 6364136223846793005 + 1)
      absl::StrAppend(&digits, state >> 32);
    return digits;
  }

 private:
  const std::string compression_;
  ScratchTopics topics_;
  const Partition output_ = {topics_.prefix() + "-out"};
};

INSTANTIATE_TEST_SUITE_P(Kafka, SinkContract,
                         testing::Values([] { return std::make_unique<KafkaRig>("none"); },
                                         [] { return std::make_unique<KafkaRig>("zstd"); }));

}  // namespace
}  // namespace oncesink
