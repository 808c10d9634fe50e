#include "connector/cluster/topic.h"

#include "clients/kafka/scan.h"

namespace oncesink::cluster {
namespace {

// Well below the time for which a tombstone is kept.
constexpr absl::Duration kStartOverAfter = absl::Minutes(10);

}  // namespace

SharedTopic::SharedTopic(const WorkerConfig& config)
    : properties_(config.kafka),
      partition_{absl::StrCat(kClusterTopicPrefix, config.cluster), 0},
      admin_(kafka::ScanningSetup(properties_, Log()), interrupted_) {}

absl::Status SharedTopic::Prepare() {
  ASSIGN_OR_RETURN(kafka::Admin * admin, admin_.Get());
  // Each start reads the newest segment whole, with every report in it.
  ASSIGN_OR_RETURN(
      const kafka::TopicSettings settings,
      admin->Ensure({.name = name(),
                     .partitions = 1,
                     .settings = {{"cleanup.policy", "compact"}},
                     .optional_settings = {{"segment.bytes", "4194304"},
                                           {"max.compaction.lag.ms", "3600000"},
                                           {"unclean.leader.election.enable", "false"}}}));
  if (!settings.are_known) Log().Warning(kafka::UnknownPolicyWarning(name()));
  if (!settings.are_known || settings.cleanup_policy == "compact") return absl::OkStatus();
  return NeedsOperator("it has cleanup.policy=", settings.cleanup_policy,
                       ", so Kafka would delete connectors by their age; set it to compact");
}

absl::StatusOr<SharedTopic::Reading> SharedTopic::Read() {
  ASSIGN_OR_RETURN(kafka::Admin * admin, admin_.Get());
  ASSIGN_OR_RETURN(const std::vector<Topic> found, admin->Describe({name()}));
  if (found.empty()) return absl::NotFoundError("it does not exist");
  if (std::exchange(id_, found[0].id) != found[0].id) next_.reset();
  const absl::Time now = absl::Now();
  ASSIGN_OR_RETURN(const Offsets ends, admin->OffsetsAt({partition_}, Edge::kEnd));
  const NextOffset end = ends.at(partition_);
  const NextOffset news_from = std::min(next_.value_or(end), end);
  Reading reading = {.topic_id = id_,
                     .is_from_the_start = next_ != news_from || now - read_at_ > kStartOverAfter};
  Offsets starts = {{partition_, news_from}};
  if (reading.is_from_the_start) {
    ASSIGN_OR_RETURN(starts, admin->OffsetsAt({partition_}, Edge::kEarliest));
  }

  std::map<std::string, size_t, std::less<>> places;
  const auto keep = [&](const kafka::Scanned& record) {
    absl::StatusOr<Row> row = Unpack(record.key, record.value);
    if (IsBadData(row.status())) {
      Log().Warning("ignoring offset ", record.offset, " of topic ", name(), ": ",
                    row.status().message());
      return absl::OkStatus();
    }
    if (!row.ok()) return row.status();
    size_t place = reading.rows.size();
    if (Before(record.offset) < news_from) {
      place = places.try_emplace(std::string(record.key), place).first->second;
      reading.first_news = places.size();
    }
    if (place == reading.rows.size()) reading.rows.emplace_back();
    reading.rows[place] = *std::move(row);
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(next_, kafka::Scan(*admin, {partition_, starts.at(partition_), end}, keep));
  read_at_ = now;
  return reading;
}

absl::Status SharedTopic::Write(absl::Span<const Row> rows) {
  if (producer_ == nullptr) {
    ASSIGN_OR_RETURN(producer_, kafka::Producer::Create({properties_, Log()}, interrupted_));
  }
  absl::Status status;
  for (const Row& row : rows) {
    const PackedRow packed = Pack(row);
    if (status.ok()) status = producer_->Send({name(), partition_.index, packed.key, packed.value});
  }
  if (status.ok()) status = producer_->Flush();
  if (!status.ok()) producer_.reset();
  return status;
}

}  // namespace oncesink::cluster
