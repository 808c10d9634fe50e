#include "connector/audit/sample.h"

#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "base/text.h"
#include "connector/audit/topic_scan.h"
#include "connector/source/log_places.h"

namespace oncesink::audit {
namespace {

constexpr int64_t kSampleRecords = 1000;
// The last offsets of a partition may be transactions' markers.
constexpr int64_t kFewestSampledOffsets = 20;
constexpr absl::Duration kSampleTime = absl::Seconds(5);
constexpr size_t kDeepestSampled = 4;
constexpr size_t kMostSampledFields = 2000;

void AddFields(const SampledField& at, std::vector<SampledField>& out) {
  if (!at.value.is_container() && !at.value.is_nullish()) out.push_back(at);
  if (at.value.kind() != Value::Kind::kObject || at.names.size() == kDeepestSampled) return;
  for (const Value& field : at.value.children()) {
    if (out.size() >= kMostSampledFields) return;
    const std::string step = Selector::OfField(field.name()).text().substr(std::size("value") - 1);
    SampledField inner = {at.selector + step, at.names, field};
    inner.names.push_back(field.name());
    AddFields(inner, out);
  }
}

std::string_view LastNameOf(const Selector& selector) {
  const auto* name =
      selector.is_whole() ? nullptr : std::get_if<std::string>(&selector.steps().back());
  return name != nullptr ? *name : selector.text();
}

// `fields` are selectors, with the letters of their last names.
std::string NearestField(const Selector& wanted, const std::map<std::string, std::string>& fields) {
  const std::string letters = LettersOf(LastNameOf(wanted));
  const auto distance = [&](const auto& field) {
    return std::pair(EditDistance(letters, field.second), EditDistance(wanted.text(), field.first));
  };
  return fields.empty() ? "" : std::ranges::min_element(fields, {}, distance)->first;
}

}  // namespace

absl::Status SampleTopics(const ConnectorConfig& config, Cluster& cluster,
                          absl::FunctionRef<void(const Arrival&)> visit) {
  ASSIGN_OR_RETURN(const std::vector<Topic> topics, RequireTopics(config, cluster));
  const std::vector<Partition> partitions = PartitionsOf(topics);
  ASSIGN_OR_RETURN(const Offsets earliest, cluster.OffsetsAt(partitions, Edge::kEarliest));
  ASSIGN_OR_RETURN(const Offsets ends, cluster.OffsetsAt(partitions, Edge::kReadable));
  const int64_t each = std::max(kSampleRecords / std::ssize(partitions), kFewestSampledOffsets);
  std::vector<Range> ranges;
  for (const auto& [partition, end] : ends) {
    ranges.push_back({partition,
                      std::max(earliest.at(partition), NextOffset{std::to_underlying(end) - each}),
                      end});
  }
  bool has_any = false;
  const auto take = [&](absl::Span<const Arrival> arrivals, double /*share*/) {
    has_any = true;
    std::ranges::for_each(arrivals, visit);
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const bool has_all, ScanTopics(config, ranges, take, absl::Now() + kSampleTime));
  return has_all || has_any ? absl::OkStatus() : Unavailable("Kafka has sent no record in time");
}

std::vector<SampledField> FieldsOf(const Record& record) {
  std::vector<Value> headers;
  for (const auto& [name, value] : record.headers) {
    if (value && IsUtf8(name)) headers.push_back(Value::StringOrBytes(*value).Named(name));
  }
  std::vector<SampledField> fields;
  AddFields({"value", {}, record.value}, fields);
  AddFields({"key", {}, record.key}, fields);
  AddFields({"headers", {}, Value::Object(headers)}, fields);
  if (record.envelope != nullptr) AddFields({"envelope", {}, record.envelope->fields}, fields);
  return fields;
}

std::string LettersOf(std::string_view name) {
  std::string letters = absl::AsciiStrToLower(name);
  std::erase_if(letters, [](char c) { return absl::ascii_isascii(c) && !absl::ascii_isalnum(c); });
  return letters;
}

absl::StatusOr<std::string> WarnOfWrongId(const ConnectorConfig& config, Cluster& cluster) {
  // An envelope's own ID is absent from whole snapshots.
  if (!config.dedup.enabled() || config.dedup.id[0].root() == Selector::Root::kIdentity) return "";
  int64_t records = 0;
  bool has_id = false;
  int64_t with_id = 0;
  int64_t other_bodies = 0;
  absl::flat_hash_map<Fingerprint, size_t> bodies;
  const Selector* absent = config.dedup.id.data();
  std::map<std::string, std::string> fields;
  RETURN_IF_ERROR(SampleTopics(config, cluster, [&](const Arrival& arrival) {
    const Record& record = arrival.record.as_read();
    if (arrival.id && !record.is_tombstone()) {
      ++with_id;
      const size_t body = absl::HashOf(record.value_bytes);
      other_bodies += static_cast<int>(bodies.try_emplace(*arrival.id, body).first->second != body);
    }
    has_id |= arrival.id.has_value();
    if (has_id || arrival.verdict == Verdict::kFiltered || record.is_tombstone()) return;
    ++records;
    for (const Selector& part : config.dedup.id) {
      if (Selector::Scratch scratch; part.Pick(record, scratch).is_nullish()) absent = &part;
    }
    for (const SampledField& field : FieldsOf(record)) {
      if (fields.size() < kMostSampledFields)
        fields[field.selector] =
            LettersOf(field.names.empty() ? field.selector : field.names.back().substr(0, 100));
    }
  }));
  if (2 * other_bodies > with_id) {
    return absl::StrCat(other_bodies, " of the last ", with_id,
                        " records have an earlier one's dedup.id and another body, so they would "
                        "be dropped; make sure that it identifies a message");
  }
  if (has_id || records == 0) return "";
  const std::string nearest = NearestField(*absent, fields);
  return absl::StrCat(
      "none of the last ", records, " records has the dedup.id ", absent->text(),
      ", so they would ",
      config.dedup.on_missing_id == OnMissingId::kPass ? "not be deduplicated" : "be rejected",
      nearest.empty() ? "" : "; the nearest field is ", nearest);
}

}  // namespace oncesink::audit
