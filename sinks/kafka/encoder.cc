#include "sinks/kafka/encoder.h"

namespace oncesink::kafka_sink {

absl::StatusOr<kafka::Outgoing> RecordEncoder::Encode(const Record& record) {
  scratch_.clear();
  RETURN_IF_ERROR(At("sink.topic", config_.topic.Render(record, scratch_)));
  if (scratch_ != last_topic_) last_topic_ = rendered_.Copy(scratch_);
  kafka::Outgoing out = {.topic = last_topic_,
                         .key = record.key_bytes,
                         .value = record.value_bytes,
                         .headers = record.headers,
                         .timestamp_ms = record.timestamp_ms};
  if (!config_.value && record.shaping != nullptr && record.shaping->replaces_value_bytes) {
    scratch_.clear();
    AppendText(record.value, scratch_);
    out.value = record.is_tombstone() ? std::nullopt : std::optional(rendered_.Copy(scratch_));
  }
  if (config_.key) RETURN_IF_ERROR(At("sink.key", Render(*config_.key, record, out.key)));
  if (config_.value && record.is_tombstone()) out.value.reset();
  if (config_.value && out.value)
    RETURN_IF_ERROR(At("sink.value", Render(*config_.value, record, out.value)));
  // A change event that is copied whole deletes nothing, and nor does a record with no key.
  if (record.is_tombstone() && !out.value && out.key) {
    RETURN_IF_ERROR(At("sink.topic", config_.topic.CheckFindsDeleted(record)));
    if (config_.key) RETURN_IF_ERROR(At("sink.key", config_.key->CheckFindsDeleted(record)));
  }
  return out;
}

// A template that is only an optional hole, with nothing to fill it, gives null.
absl::Status RecordEncoder::Render(const Template& text, const Record& record,
                                   std::optional<std::string_view>& bytes) {
  scratch_.clear();
  RETURN_IF_ERROR(text.Render(record, scratch_));
  Selector::Scratch digits;
  const bool is_null = scratch_.empty() && text.only_hole() != nullptr &&
                       text.only_hole()->selector.Pick(record, digits).is_nullish();
  bytes = is_null ? std::nullopt : std::optional(rendered_.Copy(scratch_));
  return absl::OkStatus();
}

kafka::Outgoing* EncodedRecords::WriteAt(size_t i) {
  if (i >= verdicts.size() || !verdicts.is_write(i)) return nullptr;
  if (records_[i]) return &*records_[i];
  absl::StatusOr<kafka::Outgoing> out = encoder_.Encode(batch_.record(i));
  if (!out.ok()) {
    verdicts.Reject(i, out.status().message());
    return nullptr;
  }
  out->tag = i;
  return &records_[i].emplace(*out);
}

}  // namespace oncesink::kafka_sink
