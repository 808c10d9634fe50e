#include "connector/task/metadata_poller.h"

#include <algorithm>

#include "connector/source/log_places.h"

namespace oncesink {
namespace {

// Listing every topic is heavy on a large cluster.
constexpr absl::Duration kListingInterval = absl::Seconds(5);
constexpr absl::Duration kRepeatProblemAfter = absl::Seconds(60);
// A broker that has just started may hide a topic, which must not look like a deleted one.
constexpr absl::Duration kBelieveDeletionAfter = absl::Seconds(5);
// The interval is this fraction of the time for which nothing has changed.
constexpr int kQuietTimePerInterval = 5;
// IDs expire at a poll, so a short TTL needs frequent ones.
constexpr int kFewestPollsPerTtl = 60;

bool ShowsNoChange(const Metadata& before, const Metadata& now) {
  // With no ends there is no telling.
  return !now.log.ends.empty() && now.log.ends == before.log.ends && now.topics == before.topics &&
         now.unread.problem.ok() && now.unread.topics == before.unread.topics &&
         now.unread.ends == before.unread.ends;
}

}  // namespace

std::vector<Topic> Metadata::subscription() const {
  std::vector<Topic> all;
  if (!topics.empty())
    std::ranges::merge(topics, unread.topics, std::back_inserter(all), {}, &Topic::name,
                       &Topic::name);
  return all;
}

bool MetadataPoller::WatchUnread(const std::vector<std::string>& names) {
  if (std::exchange(questions_.unread, names) == names) return false;
  Outdate();
  return true;
}

void MetadataPoller::AskAboutGroup() {
  ++questions_.about_group;
  Outdate();
}

void MetadataPoller::Outdate() {
  ++questions_.count;
  due_ = -absl::InfiniteDuration();
}

void MetadataPoller::EndQuiet() {
  changed_at_ = clock_.Steady();
  due_ -= std::exchange(interval_, kInterval) - kInterval;
}

void MetadataPoller::SlowDown() {
  absl::Duration wanted = (clock_.Steady() - changed_at_) / kQuietTimePerInterval;
  if (config_.dedup.enabled()) wanted = std::min(wanted, config_.dedup.ttl / kFewestPollsPerTtl);
  interval_ = std::clamp(wanted, kInterval, kLongestInterval);
}

bool MetadataPoller::Poll() {
  if (!job_.running() && clock_.Steady() >= due_) {
    asked_ = questions_.count;
    job_.Start([this, questions = questions_] { return Take(questions); });
  }
  std::optional<absl::StatusOr<Metadata>> result = job_.Take();
  if (!result) return false;
  if (result->ok() && problem_.empty() && latest_ != nullptr && ShowsNoChange(*latest_, **result)) {
    SlowDown();
  } else {
    EndQuiet();
  }
  if (asked_ == questions_.count) due_ = clock_.Steady() + interval_;
  if (!result->ok()) {
    Report(std::string(result->status().message()));
    return false;
  }
  Metadata& metadata = **result;
  Report(Missing(metadata));
  // Part of a scope is no scope: the missing topic's IDs would not be compared.
  if (!problem_.empty() && config_.dedup.sharing() == ScopeKind::kConnector)
    metadata.topics.clear();
  answered_ = asked_;
  latest_ = std::make_shared<Metadata>(std::move(metadata));
  return true;
}

absl::StatusOr<Metadata> MetadataPoller::Take(const Questions& questions) {
  Metadata metadata = {.log = {.at = clock_.Wall()}};
  if (clock_.Steady() >= listing_due_) {
    ASSIGN_OR_RETURN(wanted_, WantedTopics(config_, cluster_));
    listing_due_ = clock_.Steady() + kListingInterval;
  }
  ASSIGN_OR_RETURN(metadata.topics, cluster_.Describe(wanted_));
  metadata.log.ends =
      cluster_.OffsetsAt(PartitionsOf(metadata.topics), Edge::kEnd).value_or(Offsets());
  metadata.unread = PollUnread(questions.unread);
  if (group_answered_ != questions.about_group) {
    // Until the group answers, which it does not while it rebalances, the last answer holds.
    const absl::StatusOr<bool> alike = cluster_.MembersSubscribeAlike(config_.group);
    if (OutcomeOf(alike.status()) != Outcome::kUnavailable) group_answered_ = questions.about_group;
    if (alike.ok()) members_subscribe_alike_ = *alike;
  }
  metadata.members_subscribe_alike = members_subscribe_alike_;
  return metadata;
}

UnreadLogs MetadataPoller::PollUnread(const std::vector<std::string>& names) {
  std::erase_if(unread_topics_,
                [&](const Topic& topic) { return !std::ranges::contains(names, topic.name); });
  UnreadLogs logs = AskAboutUnread(names, cluster_);
  // An outage is no reason to change the subscription.
  if (!logs.problem.ok() && logs.topics.empty()) logs.topics = unread_topics_;
  if (!std::ranges::includes(logs.topics, unread_topics_, {}, &Topic::name, &Topic::name))
    unread_in_doubt_until_ = clock_.Steady() + kBelieveDeletionAfter;
  if (clock_.Steady() < unread_in_doubt_until_) logs.problem.Update(Unavailable(""));
  unread_topics_ = logs.topics;
  return logs;
}

std::string MetadataPoller::Missing(const Metadata& metadata) const {
  for (const std::string& name : config_.topics) {
    if (!std::ranges::contains(metadata.topics, name, &Topic::name))
      return absl::StrCat("topic ", name, " does not exist", AdviceOnMissingTopic(config_));
  }
  return metadata.topics.empty() ? "no topic matches topics_regex" : "";
}

void MetadataPoller::Report(std::string problem) {
  if (!problem.empty() &&
      (problem_.empty() || clock_.Steady() - reported_at_ >= kRepeatProblemAfter)) {
    Log(config_.name).Warning(problem, "; waiting");
    reported_at_ = clock_.Steady();
  }
  problem_ = std::move(problem);
}

}  // namespace oncesink
