#include "sinks/http/draft.h"

namespace oncesink::http_sink {

using Mark = PlanEntry::Mark;

RequestKey Draft::KeyOf(const Members& members) const {
  RequestKey::Builder key(ledger_name_, lease_.positions[batch_.slot(members.front())]);
  for (const uint32_t i : members)
    key.Add(batch_.record(i).offset, batch_.record(i).leader_epoch, plan_[i].attempt);
  return key.Finish();
}

// A clash of hashes only adds order.
std::optional<size_t> Draft::LaneOf(const Route& route, size_t i) const {
  if (route.order == Order::kNone) return std::nullopt;
  if (route.order == Order::kStrict) return 0;
  const std::optional<std::string_view>& key = batch_.record(i).key_bytes;
  return route.order == Order::kKey && key ? absl::HashOf(*key) : absl::HashOf(batch_.slot(i));
}

absl::StatusOr<Message> Draft::Compose(const Route& route, const Members& members,
                                       const RequestKey& key) const {
  absl::InlinedVector<const Record*, 2> records;
  for (const uint32_t i : members) records.push_back(&batch_.record(i));
  return composer_.Compose(route, records, key);
}

absl::Status Draft::Changed(const Members& members) const {
  return NeedsOperator(
      "the request for ", batch_.record(members.front()).place(),
      " may have been sent already, and would now have another key or body. Keep the earlier ones, "
      "with any URL, until that record is delivered. Or send such requests anew under new keys, "
      "which doubles any that did take effect, with: oncesink ledger replan FILE");
}

absl::StatusOr<const Route*> Draft::RouteOf(const Members& members) const {
  absl::StatusOr<const Route*> route = composer_.RouteOf(batch_.record(members.front()));
  if (!route.ok() || *route == nullptr) return Changed(members);
  return route;
}

absl::StatusOr<Message> Draft::Recompose(const Route& route, const Members& members,
                                         const RequestKey& key) const {
  absl::StatusOr<Message> message = Compose(route, members, key);
  if (!message.ok() || message->Digest() != plan_[members.front()].digest) return Changed(members);
  return message;
}

void Draft::PlanOpenWrites() {
  std::vector<Group> groups(lease_.positions.size());
  for (uint32_t i = 0; i < batch_.size(); ++i) {
    Group& group = groups[batch_.slot(i)];
    // What must follow a copy cannot share a request with what comes before it.
    if (group.route != nullptr && group.route->order != Order::kNone && MayYetBeWritten(i))
      group.barred_lanes.insert(LaneOf(*group.route, i));
    if (!batch_.is_write(i)) continue;
    if (plan_[i].mark != Mark::kOpen || AwaitsEarlierCopy(i)) {
      Close(group);
    } else if (const absl::Status status = Place(i, group); !status.ok()) {
      batch_.Reject(i, status.message());
    }
  }
  for (Group& group : groups) Close(group);
}

// A copy past the TTL is a write, but would not be if one in between took its original's place.
bool Draft::AwaitsEarlierCopy(size_t i) const {
  for (std::optional<size_t> before = batch_.copy_before(i); before;
       before = batch_.copy_before(*before)) {
    if (batch_.is_write(*before)) return plan_[*before].mark != Mark::kDelivered;
  }
  return false;
}

// An exact copy would be refused as its original is, and is too common to end a request for.
bool Draft::MayYetBeWritten(size_t i) const {
  if (!batch_.is_tentative_duplicate(i)) return false;
  const size_t before = *batch_.copy_before(i);
  return plan_[before].mark != Mark::kDelivered &&
         batch_.record(before).value_bytes != batch_.record(i).value_bytes;
}

absl::Status Draft::Place(uint32_t i, Group& group) {
  const Record& record = batch_.record(i);
  ASSIGN_OR_RETURN(const Route* route, composer_.RouteOf(record));
  if (route == nullptr) {
    batch_.Ignore(i);
    return absl::OkStatus();
  }
  const RequestKey key = KeyOf({i});
  ASSIGN_OR_RETURN(Message alone, Compose(*route, {i}, key));
  if (!route->groups() || record.is_tombstone()) {
    Close(group);
    Enter({i}, key, alone);
    return absl::OkStatus();
  }
  const size_t bytes = alone.body->size();
  if (route != group.route || !alone.goes_with(group.first) ||
      group.barred_lanes.contains(LaneOf(*route, i)) ||
      std::cmp_greater_equal(group.members.size(), route->records_per_request) ||
      std::cmp_greater(group.bytes + bytes, route->max_request_bytes)) {
    Close(group);
    group = {route, std::move(alone)};
  }
  group.members.push_back(i);
  group.bytes += bytes;
  return absl::OkStatus();
}

void Draft::Close(Group& group) {
  if (group.route == nullptr) return;
  Plan(*group.route, group.members);
  group = {};
}

void Draft::Split(const Route& route, const Members& members) {
  const auto* middle = members.begin() + members.size() / 2;
  Plan(route, {members.begin(), middle});
  Plan(route, {middle, members.end()});
}

void Draft::Plan(const Route& route, const Members& members) {
  const RequestKey key = KeyOf(members);
  const absl::StatusOr<Message> message = Compose(route, members, key);
  if (message.ok()) return Enter(members, key, *message);
  // A half of a predecessor's request, under another config.
  for (const uint32_t i : members) plan_[i].StartOver();
}

void Draft::Enter(const Members& members, const RequestKey& key, const Message& message) {
  const uint32_t digest = message.Digest();
  for (const uint32_t i : members) {
    plan_[i].mark = Mark::kPlanned;
    plan_[i].first = batch_.record(members.front()).offset;
    plan_[i].digest = digest;
  }
  new_keys_.push_back(key);
}

size_t Draft::settled() const {
  size_t i = 0;
  while (i < batch_.size() && (!batch_.is_write(i) || plan_[i].mark == Mark::kDelivered)) ++i;
  return i;
}

}  // namespace oncesink::http_sink
