#include "sinks/kafka/destinations.h"

#include <set>

#include "base/clock.h"
#include "base/text.h"

namespace oncesink::kafka_sink {
namespace {

constexpr absl::Duration kRememberFor = absl::Seconds(10);
constexpr absl::Duration kDoubtFor = absl::Seconds(30);
constexpr size_t kMostRemembered = 1000;

}  // namespace

absl::StatusOr<bool> Destinations::IsSourceCluster(kafka::Admin& destination) const {
  if (!config_.names_a_cluster()) return true;
  const std::atomic<bool> never = false;
  ASSIGN_OR_RETURN(const auto source, kafka::Admin::Create({context_.kafka, context_.log}, never));
  ASSIGN_OR_RETURN(const std::string source_id, source->ClusterId());
  ASSIGN_OR_RETURN(const std::string destination_id, destination.ClusterId());
  return source_id == destination_id;
}

bool Destinations::IsNamedByRecords() const {
  return !config_.topic.depends_only_on_topic() ||
         (config_.topic.has_holes() && context_.topics_come_from_records);
}

// Bad data if the name may not be written, and nothing if there is no such topic.
absl::StatusOr<std::optional<kafka::TopicSettings>> Destinations::Find(const std::string& name) {
  RETURN_IF_ERROR(At("sink.topic", config::CheckName(name)));
  if (name == "." || name == ".." || name.starts_with("__") ||
      name.starts_with(LedgerTopicPrefix(context_.ledger)))
    return BadData("sink.topic: ", Quoted(name), " is kept for Kafka itself or for a ledger");
  ASSIGN_OR_RETURN(kafka::Admin * admin, ledger_.admin());
  if (const std::string objection = context_.objection_to_topic(name);
      !objection.empty() && !knows_other_cluster_) {
    ASSIGN_OR_RETURN(const bool same, IsSourceCluster(*admin));
    if (same) return BadData("sink.topic: ", name, " ", objection, "; name another topic");
    knows_other_cluster_ = true;
  }
  ASSIGN_OR_RETURN(std::optional<kafka::TopicSettings> settings, admin->SettingsOf(name));
  if (settings) ledger_.LimitBatches(settings->max_batch_bytes);
  return settings;
}

Destinations::Entry Destinations::Look(const std::string& name) {
  absl::StatusOr<std::optional<kafka::TopicSettings>> found = Find(name);
  if (found.ok() && *found) {
    if (doubted_until_.size() == kMostRemembered) doubted_until_.clear();
    doubted_until_[name].reset();
    return **std::move(found);
  }
  // A name from the config is wrong for every record, so it is none's fault.
  const bool from_record = IsNamedByRecords();
  if (IsBadData(found.status()) && !from_record) return NeedsOperator(found.status().message());
  RETURN_IF_ERROR(found.status());
  if (config_.create) return Create(name);
  return from_record && !MayReturn(name) ? BadData("topic ", name, " does not exist")
                                         : Unavailable("topic ", name, " does not exist");
}

// A broker that has just started may not know a topic yet.
bool Destinations::MayReturn(const std::string& name) {
  const auto seen = doubted_until_.find(name);
  if (seen == doubted_until_.end()) return false;
  const absl::Duration now = SystemClock().Steady();
  seen->second = seen->second.value_or(now + kDoubtFor);
  return now < seen->second;
}

Destinations::Entry Destinations::Create(const std::string& name) {
  ASSIGN_OR_RETURN(kafka::Admin * admin, ledger_.admin());
  const auto partitions =
      static_cast<int32_t>(config_.partitions.value_or(kafka::NewTopic::kBrokersDefault));
  ASSIGN_OR_RETURN(kafka::TopicSettings made, admin->Ensure({name, partitions}));
  ledger_.LimitBatches(made.max_batch_bytes);
  context_.log.Info("created topic ", name);
  return made;
}

absl::StatusOr<std::vector<std::string>> Destinations::Check(absl::Span<const std::string> topics) {
  std::vector<std::string> notes;
  if (IsNamedByRecords() && config_.create) {
    return NeedsOperator(
        "sink.create would let records make any number of topics; create them beforehand");
  }
  if (IsNamedByRecords()) return notes;
  std::set<std::string> names;
  if (!config_.topic.has_holes()) names.insert(config_.topic.parts().at(0).text);
  for (const std::string& topic : topics) {
    const Partition source = {topic};
    std::string name;
    const absl::Status rendered = config_.topic.Render({.partition = &source}, name);
    if (!rendered.ok()) return NeedsOperator("sink.topic, for ", topic, ": ", rendered.message());
    names.insert(name);
  }

  ASSIGN_OR_RETURN(kafka::Admin * admin, ledger_.admin());
  for (const std::string& name : names) {
    const absl::StatusOr<std::optional<kafka::TopicSettings>> found = Find(name);
    if (IsBadData(found.status())) return NeedsOperator(found.status().message());
    RETURN_IF_ERROR(found.status());
    if (*found) {
      RETURN_IF_ERROR(admin->CheckRight(name, RD_KAFKA_ACL_OPERATION_WRITE));
    } else if (!config_.create) {
      return NeedsOperator(
          "the destination topic ", name, " does not exist; create it, or set sink.create",
          Suggestion(name, admin->ListTopics().value_or(std::vector<std::string>())));
    } else if (context_.only_checking) {
      notes.push_back(absl::StrCat("the first run will create topic ", name));
    } else {
      RETURN_IF_ERROR(Create(name).status());
    }
  }
  return notes;
}

absl::StatusOr<const kafka::TopicSettings*> Destinations::SettingsOf(std::string_view topic) {
  auto entry = known_.find(topic);
  if (entry == known_.end()) entry = known_.emplace(topic, Look(std::string(topic))).first;
  RETURN_IF_ERROR(entry->second.status());
  return &*entry->second;
}

void Destinations::Refresh() {
  absl::erase_if(known_, [](const auto& entry) { return !entry.second.ok(); });
  const absl::Duration now = SystemClock().Steady();
  if (now - known_since_ < kRememberFor && known_.size() < kMostRemembered) return;
  known_.clear();
  known_since_ = now;
}

}  // namespace oncesink::kafka_sink
