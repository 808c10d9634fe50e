#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.h"
#include "clients/kafka/producer.h"
#include "sinks/kafka/config.h"
#include "sinks/sink.h"

namespace oncesink::kafka_sink {

// Renders the topic, key and value of records. It does no I/O, and each failure is bad data.
class RecordEncoder {
 public:
  explicit RecordEncoder(const Config& config) : config_(config) {}

  // The result points into the record and into the encoder.
  absl::StatusOr<kafka::Outgoing> Encode(const Record& record);

 private:
  absl::Status Render(const Template& text, const Record& record,
                      std::optional<std::string_view>& bytes);

  const Config& config_;
  Arena rendered_;
  std::string scratch_;
  std::string_view last_topic_;
};

// A batch's writes as Kafka records.
class EncodedRecords final : public Encoded {
 public:
  EncodedRecords(const Config& config, const Batch& batch, const Verdicts& judged)
      : Encoded(judged), batch_(batch), encoder_(config), records_(judged.size()) {}

  // Returns null unless `i` is a write that the commit covers. It is encoded at the first call, and
  // rejected if that fails.
  kafka::Outgoing* WriteAt(size_t i);

 private:
  const Batch& batch_;
  RecordEncoder encoder_;
  std::vector<std::optional<kafka::Outgoing>> records_;
};

}  // namespace oncesink::kafka_sink
