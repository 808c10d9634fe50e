#include "sinks/planned/request_planner.h"

namespace oncesink::planned {

RequestKey RequestPlanner::KeyOf(const Members& members) const {
  RequestKey::Builder key(ledger_name_, batch_.position_of(members.front()));
  for (const uint32_t i : members)
    key.Add(batch_.record(i).offset, batch_.record(i).leader_epoch, plan_[i].attempt);
  return key.Finish();
}

// A clash of hashes only adds order.
std::optional<size_t> RequestPlanner::LaneOf(const Route& route, size_t i) const {
  if (route.order == Order::kNone) return std::nullopt;
  if (route.order == Order::kStrict) return 0;
  const std::optional<std::string_view>& key = batch_.record(i).key_bytes;
  return route.order == Order::kKey && key ? absl::HashOf(*key)
                                           : absl::HashOf(batch_.arrivals[i].slot);
}

absl::StatusOr<std::unique_ptr<Request>> RequestPlanner::Build(const Route& route,
                                                               const Members& members,
                                                               const RequestKey& key) const {
  absl::InlinedVector<const Record*, 2> records;
  for (const uint32_t i : members) records.push_back(&batch_.record(i));
  return format_.Build(route, records, key);
}

const Route* RequestPlanner::LikelyRouteOf(size_t i) const {
  return format_.RouteOf(batch_.record(i)).value_or(nullptr);
}

absl::Status RequestPlanner::Changed(const Members& members) const {
  return NeedsOperator(
      "the request for ", batch_.record(members.front()).place(),
      " may have been sent already, and would now have another key or body. Keep the earlier ones "
      "and the earlier transform, "
      "with any URL, until that record is delivered. Or send such requests anew under new keys, "
      "which doubles any that did take effect, with: oncesink ledger replan FILE");
}

absl::StatusOr<const Route*> RequestPlanner::RouteOf(const Members& members) const {
  absl::StatusOr<const Route*> route = format_.RouteOf(batch_.record(members.front()));
  if (!route.ok() || *route == nullptr) return Changed(members);
  return route;
}

absl::StatusOr<std::unique_ptr<Request>> RequestPlanner::Rebuild(const Route& route,
                                                                 const Members& members,
                                                                 const RequestKey& key) const {
  absl::StatusOr<std::unique_ptr<Request>> request = Build(route, members, key);
  if (!request.ok() || (*request)->Digest() != plan_[members.front()].digest)
    return Changed(members);
  return request;
}

void RequestPlanner::PlanOpenWrites() {
  std::vector<Group> groups(batch_.lease.positions.size());
  for (uint32_t i = 0; i < verdicts_.size(); ++i) {
    Group& group = groups[batch_.arrivals[i].slot];
    // What must follow a copy cannot share a request with what comes before it.
    if (group.route != nullptr && group.route->order != Order::kNone && plan_.MayYetBeWritten(i))
      group.barred_lanes.insert(LaneOf(*group.route, i));
    if (!verdicts_.is_write(i)) continue;
    if (plan_[i].mark != Mark::kOpen || plan_.AwaitsEarlierCopy(i)) {
      Close(group);
    } else if (const absl::Status status = Place(i, group); !status.ok()) {
      plan_.Reject(i, status.message());
    }
  }
  for (Group& group : groups) Close(group);
}

absl::Status RequestPlanner::Place(uint32_t i, Group& group) {
  const Record& record = batch_.record(i);
  ASSIGN_OR_RETURN(const Route* route, format_.RouteOf(record));
  if (route == nullptr) {
    verdicts_.Ignore(i);
    return absl::OkStatus();
  }
  const RequestKey key = KeyOf({i});
  ASSIGN_OR_RETURN(std::unique_ptr<Request> alone, Build(*route, {i}, key));
  if (!route->groups() || alone->goes_alone()) {
    Close(group);
    Enter({i}, key, *alone);
    return absl::OkStatus();
  }
  const size_t bytes = alone->bytes();
  if (route != group.route || !alone->GoesWith(*group.first) ||
      group.barred_lanes.contains(LaneOf(*route, i)) ||
      std::cmp_greater_equal(group.members.size(), route->records_per_request) ||
      std::cmp_greater(group.bytes + bytes, route->max_request_bytes)) {
    Close(group);
    group = {route, std::move(alone)};
  }
  // A record that is sent again must not be overtaken by the next one with its key.
  if (route->retries_items && route->order == Order::kKey && record.key_bytes)
    group.barred_lanes.insert(LaneOf(*route, i));
  group.members.push_back(i);
  group.bytes += bytes;
  return absl::OkStatus();
}

void RequestPlanner::Close(Group& group) {
  if (group.route == nullptr) return;
  Plan(*group.route, group.members);
  group = {};
}

void RequestPlanner::Split(const Route& route, const Members& members) {
  const auto* middle = members.begin() + members.size() / 2;
  Plan(route, {members.begin(), middle});
  Plan(route, {middle, members.end()});
}

void RequestPlanner::Plan(const Route& route, const Members& members) {
  const RequestKey key = KeyOf(members);
  const absl::StatusOr<std::unique_ptr<Request>> request = Build(route, members, key);
  if (request.ok()) return Enter(members, key, **request);
  // It is a half of a request that was planned under another config.
  for (const uint32_t i : members) plan_[i].StartOver();
}

void RequestPlanner::Enter(const Members& members, const RequestKey& key, const Request& request) {
  const uint32_t digest = request.Digest();
  for (const uint32_t i : members) {
    plan_[i].mark = Mark::kPlanned;
    plan_[i].first = batch_.record(members.front()).offset;
    plan_[i].digest = digest;
  }
  new_requests_.push_back(RequestId{key.number()});
}

}  // namespace oncesink::planned
