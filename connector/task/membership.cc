#include "connector/task/membership.h"

#include <algorithm>

#include "connector/source/log_places.h"

namespace oncesink {

Membership::News Membership::Poll() {
  News news = {.has_metadata = poller_.Poll()};
  if (news.has_metadata) news.failure = Subscribe();

  absl::StatusOr<std::optional<std::vector<Partition>>> given = group_.Poll();
  news.failure.Update(given.status());
  news.was_rebalanced = given.ok() && given->has_value();
  if (news.was_rebalanced) {
    given_ = **std::move(given);
    // The group may know of a partition that the last poll did not show.
    poller_.EndQuiet();
  }
  if (given_ && (news.has_metadata || news.was_rebalanced)) Reassign(news.was_rebalanced);
  return news;
}

void Membership::Reassign(bool was_rebalanced) {
  const Metadata& metadata = *poller_.latest();
  const bool anchors_in_turn = config_.dedup.sharing() == ScopeKind::kTopic &&
                               group_.deals_in_turn() && metadata.topics.size() > 1;
  // Such anchors come from the list of topics, so they hold only if every member has this list.
  if (was_rebalanced && anchors_in_turn && !given_->empty()) poller_.AskAboutGroup();
  const bool was_handing_over = is_handing_over();
  dealt_ = {};
  if (!poller_.is_outdated()) {
    dealt_ = AssignmentFor(
        config_.dedup.sharing(), metadata.topics,
        {metadata.subscription(), *given_, anchors_in_turn && metadata.members_subscribe_alike});
  }
  if (MayHandOver(metadata)) return;
  has_changed_ |= was_rebalanced || was_handing_over || dealt_ != assignment_;
  has_lease_ &= dealt_ == assignment_;
  assignment_ = dealt_;
}

bool Membership::MayHandOver(const Metadata& metadata) const {
  const auto is_held = [&](const Assignment::Scope& scope) {
    return std::ranges::contains(assignment_.scopes, scope);
  };
  return has_lease_ && config_.preloads_ids() && metadata.topics == assignment_.topics &&
         dealt_.scopes.size() < assignment_.scopes.size() &&
         std::ranges::all_of(dealt_.scopes, is_held);
}

absl::Status Membership::DropHandedOver(absl::Span<const std::string> scopes) {
  const auto is_gone = [&](const Assignment::Scope& scope) {
    return std::ranges::contains(scopes, scope.name);
  };
  if (const auto kept = std::ranges::find_if(dealt_.scopes, is_gone); kept != dealt_.scopes.end())
    return Fenced("another owner has claimed ", kept->name);
  has_changed_ |= std::erase_if(assignment_.scopes, is_gone) > 0;
  // While the metadata is outdated this has no topics, so that the next poll counts as a change.
  if (!is_handing_over()) assignment_ = dealt_;
  return absl::OkStatus();
}

absl::Status Membership::Subscribe() {
  std::vector<std::string> topics = NamesOf(poller_.latest()->subscription());
  if (topics == subscribed_) return absl::OkStatus();
  if (topics.empty() && given_) given_->clear();
  const absl::Status status = group_.Subscribe(topics);
  if (status.ok()) subscribed_ = std::move(topics);
  // The next metadata tries again.
  return OutcomeOf(status) == Outcome::kUnavailable ? absl::OkStatus() : status;
}

std::string_view Membership::standby_reason() const {
  if (!given_ || !assignment_.scopes.empty() || poller_.is_outdated()) return "";
  // A rebalance is under way, or there are more tasks than partitions.
  if (given_->empty()) return "standing by, with no partitions";
  if (config_.task_loops() > 1) {
    return "standing by: with this sink, one task reads a whole dedup scope, and another task has "
           "it. To spread the work, set dedup.scope to partition, if copies of a message share a "
           "Kafka key";
  }
  return "standing by: one worker reads a whole dedup scope, and another has it. To spread the "
         "work, set dedup.scope to partition, if copies of a message share a Kafka key";
}

bool Membership::WatchUnread(const std::vector<std::string>& topics) {
  if (!poller_.WatchUnread(topics)) return false;
  GiveUpAssignment();
  return true;
}

absl::Status Membership::Leave() {
  given_.reset();
  GiveUpAssignment();
  subscribed_.clear();
  return group_.Subscribe({});
}

void Membership::GiveUpAssignment() {
  assignment_ = dealt_ = {};
  has_lease_ = false;
  has_changed_ = true;
}

}  // namespace oncesink
