#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "clients/kafka/admin.h"
#include "clients/kafka/producer.h"
#include "connector/config.h"
#include "connector/errors/error_topic.h"

namespace oncesink {

// The topic that errors.topic names, on the source's cluster, as Kafka Connect would write it.
class KafkaErrorTopic final : public ErrorTopic {
 public:
  KafkaErrorTopic(const ConnectorConfig& config, int task, SchemaSource* schemas = nullptr);

  // Returns whether the topic can be written, or is yet to be made. It changes nothing.
  absl::StatusOr<std::string> Check();
  absl::Status Copy(absl::Span<const DeadLetter> letters) override;

  // Makes the current call, and every later one, fail soon. Any thread may call it.
  void Interrupt() { interrupted_ = true; }

 private:
  absl::Status Connect();
  absl::Status Deliver(absl::Span<const DeadLetter> letters, std::string_view omitted_because);
  absl::Status Send(const DeadLetter& letter, std::string_view omitted_because);
  std::string_view StageOf(const DeadLetter& letter);

  const ConnectorConfig& config_;
  const std::string task_;
  Decoder decoder_;
  std::atomic<bool> interrupted_ = false;
  kafka::LazyAdmin admin_;
  std::unique_ptr<kafka::Producer> producer_;
  bool needs_keys_ = false;
  std::string refusal_;  // Why the last Deliver failed, if that was the letters' fault.
};

}  // namespace oncesink
