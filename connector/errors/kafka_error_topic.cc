#include "connector/errors/kafka_error_topic.h"

#include "base/text.h"

namespace oncesink {
namespace {

constexpr size_t kShortReason = 200;

}  // namespace

KafkaErrorTopic::KafkaErrorTopic(const ConnectorConfig& config, int task, SchemaSource* schemas)
    : config_(config),
      task_(absl::StrCat(task)),
      decoder_(config.format, schemas),
      admin_({config.kafka, Log(config.name)}, interrupted_) {}

absl::StatusOr<std::string> KafkaErrorTopic::Check() {
  ASSIGN_OR_RETURN(kafka::Admin * admin, admin_.Get());
  ASSIGN_OR_RETURN(const auto settings, admin->SettingsOf(config_.error_topic));
  if (!settings) return absl::StrCat("the first dead letter will create ", config_.error_topic);
  RETURN_IF_ERROR(admin->CheckRight(config_.error_topic, RD_KAFKA_ACL_OPERATION_WRITE));
  return absl::StrCat(config_.error_topic, " can be written");
}

absl::Status KafkaErrorTopic::Connect() {
  if (producer_ != nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(kafka::Admin * admin, admin_.Get());
  ASSIGN_OR_RETURN(const kafka::TopicSettings settings,
                   admin->Ensure({config_.error_topic, /*partitions=*/1}));
  RETURN_IF_ERROR(admin->CheckRight(config_.error_topic, RD_KAFKA_ACL_OPERATION_WRITE));
  needs_keys_ = settings.cleanup_policy.contains("compact");
  ASSIGN_OR_RETURN(producer_, kafka::Producer::Create({.properties = config_.kafka,
                                                       .log = Log(config_.name),
                                                       .max_batch_bytes = settings.max_batch_bytes},
                                                      interrupted_));
  return absl::OkStatus();
}

// A letter that the topic refuses must not hold up the connector for good.
absl::Status KafkaErrorTopic::Copy(absl::Span<const DeadLetter> letters) {
  absl::Status status = Deliver(letters, "");
  if (refusal_.empty()) return At("errors.topic", status);
  if (letters.size() == 1) return At("errors.topic", Deliver(letters, std::string(refusal_)));
  RETURN_IF_ERROR(Copy(letters.first(letters.size() / 2)));
  return Copy(letters.subspan(letters.size() / 2));
}

absl::Status KafkaErrorTopic::Deliver(absl::Span<const DeadLetter> letters,
                                      std::string_view omitted_because) {
  refusal_.clear();
  RETURN_IF_ERROR(Connect());
  absl::Status status;
  for (const DeadLetter& letter : letters) {
    if (status.ok()) status = Send(letter, omitted_because);
  }
  if (status.ok()) status = producer_->Flush();
  if (status.ok()) return status;
  if (!producer_->refusals().empty()) refusal_ = producer_->refusals()[0].reason;
  producer_.reset();
  return status;
}

absl::Status KafkaErrorTopic::Send(const DeadLetter& letter, std::string_view omitted_because) {
  const bool whole = omitted_because.empty();
  const std::string partition = absl::StrCat(letter.partition.index);
  const std::string offset = absl::StrCat(letter.offset);
  const std::string place = absl::StrCat(letter.partition, ":", offset);
  const std::string reason = whole ? letter.reason : Printable(letter.reason, kShortReason);
  ASSIGN_OR_RETURN(std::vector<Header> headers,
                   UnpackHeaders(whole ? std::string_view(letter.packed_headers) : ""));
  headers.insert(headers.end(), {{"__connect.errors.topic", letter.partition.topic},
                                 {"__connect.errors.partition", partition},
                                 {"__connect.errors.offset", offset},
                                 {"__connect.errors.connector.name", config_.name},
                                 {"__connect.errors.task.id", task_},
                                 {"__connect.errors.stage", StageOf(letter)},
                                 {"__connect.errors.class.name", "oncesink"},
                                 {"__connect.errors.exception.class.name", "oncesink.Rejected"},
                                 {"__connect.errors.exception.message", reason},
                                 {"__connect.errors.exception.stacktrace", reason}});
  if (whole) {
    return producer_->Send(
        {.topic = config_.error_topic,
         .key = !letter.key && needs_keys_ ? std::optional<std::string_view>(place) : letter.key,
         .value = letter.value,
         .headers = headers,
         .timestamp_ms = letter.timestamp_ms,
         .tag = 0});
  }
  headers.push_back({"__oncesink.omitted", omitted_because});
  return producer_->Send(
      {.topic = config_.error_topic, .key = place, .value = "", .headers = headers});
}

// The ledger keeps only the reason, so the record is decoded again.
std::string_view KafkaErrorTopic::StageOf(const DeadLetter& letter) {
  if (letter.reason.starts_with("transform[")) return "TRANSFORMATION";
  Arena arena;
  const std::vector<Header> headers =
      UnpackHeaders(letter.packed_headers).value_or(std::vector<Header>());
  const auto keep = [&](const std::string& bytes) { return arena.Copy(bytes); };
  Record record = {.partition = &letter.partition,
                   .key_bytes = letter.key.transform(keep),
                   .value_bytes = letter.value.transform(keep),
                   .headers = headers};
  if (!IsBadData(decoder_.Decode(record, arena).status())) return "TASK_PUT";
  return record.key.is_absent() ? "KEY_CONVERTER" : "VALUE_CONVERTER";
}

}  // namespace oncesink
