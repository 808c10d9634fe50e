#include "sinks/planned/request_sender.h"

#include <algorithm>

#include "base/backoff.h"

namespace oncesink::planned {
namespace {

// A fault repeats at most what one round has delivered.
constexpr absl::Duration kLongestRound = absl::Seconds(1);
// A round that only waits ends sooner, so that newer records get their turn.
constexpr absl::Duration kLongestLull = absl::Milliseconds(100);
constexpr absl::Duration kLongestBackoff = absl::Seconds(10);
constexpr absl::Duration kTroubleAfter = absl::Milliseconds(500);
// By then a failed record has gone to another owner, or has been skipped.
constexpr absl::Duration kForgetItemsAfter = absl::Minutes(1);

}  // namespace

RequestSender::RequestSender(Endpoint& endpoint, const Clock& clock)
    : endpoint_(endpoint), clock_(clock) {
  for (const Route* route : endpoint.routes()) {
    const auto [throttle, is_new] =
        throttles_.try_emplace({endpoint.HostOf(*route), route->has_own_limits ? route : nullptr},
                               route->concurrency, route->rate_limit);
    place_of_route_[route] = routes_.size();
    routes_.push_back({*route, throttle->second});
  }
}

absl::StatusOr<RequestSender::Round> RequestSender::Run(RequestQueue& queue,
                                                        absl::Duration start_until) {
  Resume(queue);
  absl::Duration now = clock_.Steady();
  const absl::Duration deadline = now + kLongestRound;
  absl::Duration heard_at = now;
  for (bool must_commit = false; !must_commit && now < deadline;) {
    Admit(queue);
    absl::Duration wake_at = deadline;
    if (now < start_until) {
      ASSIGN_OR_RETURN(const absl::Duration due_at, StartDue(queue, now));
      wake_at = std::min({wake_at, due_at, start_until});
    }
    const bool has_more = now < start_until && (has_ready() || !retries_.empty());
    if (in_flight_ == 0 && !has_more) break;
    if (!has_more || !has_ready()) {
      if (now - heard_at >= kLongestLull) break;
      wake_at = std::min(wake_at, heard_at + kLongestLull);
    }

    ASSIGN_OR_RETURN(const std::vector<Answer> answers, endpoint_.Wait(wake_at - now));
    now = clock_.Steady();
    if (!answers.empty()) heard_at = now;
    for (const Answer& answer : answers) must_commit |= OnAnswer(queue, answer, now);
  }
  return Round{std::exchange(started_, {}), in_flight_ > 0, FindTrouble(queue, now)};
}

void RequestSender::MakeReady(const RequestQueue& queue, Index index) {
  routes_[place_of_route_.at(queue.items()[index].route)].ready.push(index);
}

// After a failed commit or a new claim, a request may no longer be wanted, or be next.
void RequestSender::Resume(RequestQueue& queue) {
  started_.clear();
  retries_ = {};
  for (RouteState& route : routes_) route.ready = {};
  for (auto& [id, attempt] : attempts_) attempt.index.reset();
  Admit(queue);
  absl::erase_if(failed_items_, [long_ago = clock_.Steady() - kForgetItemsAfter](const auto& item) {
    return item.second.retry_at < long_ago;
  });
  absl::erase_if(attempts_, [this](const auto& entry) {
    const auto& [id, attempt] = entry;
    if (!attempt.index && attempt.in_flight) {
      endpoint_.Cancel(id);
      attempt.route->throttle.OnCancel();
      --in_flight_;
    }
    return !attempt.index;
  });
}

void RequestSender::ResumeFailedItems(const RequestQueue& queue, Index index) {
  const RequestQueue::Item& item = queue.items()[index];
  for (const uint32_t i : item.members) {
    auto failed =
        failed_items_.extract(std::pair(*queue.record(i).partition, queue.record(i).offset));
    if (failed.empty()) continue;
    failed.mapped().route = &routes_[place_of_route_.at(item.route)];
    attempts_.try_emplace(item.id(), std::move(failed.mapped()));
  }
}

void RequestSender::Admit(RequestQueue& queue) {
  for (const Index index : queue.TakeReady()) {
    if (!failed_items_.empty()) ResumeFailedItems(queue, index);
    const auto known = attempts_.find(queue.items()[index].id());
    if (known == attempts_.end()) {
      MakeReady(queue, index);
      continue;
    }
    known->second.index = index;
    if (!known->second.in_flight) retries_.emplace(known->second.retry_at, index);
  }
}

// Returns when there may next be something to start.
absl::StatusOr<absl::Duration> RequestSender::StartDue(RequestQueue& queue, absl::Duration now) {
  while (!retries_.empty()) {
    const auto [retry_at, index] = retries_.top();
    if (retry_at > now && queue.MayStart(index)) break;
    MakeReady(queue, index);
    retries_.pop();
  }

  while (true) {
    absl::Duration due_at = retries_.empty() ? absl::InfiniteDuration() : retries_.top().first;
    RouteState* oldest = nullptr;
    for (RouteState& route : routes_) {
      if (!route.ready.empty() && !queue.MayStart(route.ready.top())) route.ready = {};
      if (route.ready.empty()) continue;
      const absl::Duration opens_at =
          endpoint_.Prepare(route.route, now).value_or(route.throttle.opens_at());
      due_at = std::min(due_at, opens_at);
      if (opens_at <= now && (oldest == nullptr || route.ready.top() < oldest->ready.top()))
        oldest = &route;
    }
    if (oldest == nullptr) return due_at;
    RETURN_IF_ERROR(Start(queue, *oldest, now));
  }
}

absl::Status RequestSender::Start(RequestQueue& queue, RouteState& route, absl::Duration now) {
  const Index index = route.ready.top();
  route.ready.pop();
  ASSIGN_OR_RETURN(std::unique_ptr<Request> request, queue.RequestOf(index));
  const RequestId id = queue.items()[index].id();
  Attempt& attempt = attempts_[id];
  attempt.route = &route;
  attempt.index = index;
  attempt.in_flight = true;
  attempt.started_at = now;
  ++in_flight_;
  started_.push_back(id);
  route.throttle.OnStart(now);
  endpoint_.Start(id, route.route, std::move(request), now);
  return absl::OkStatus();
}

// Returns whether a commit must come before the next request.
bool RequestSender::OnAnswer(RequestQueue& queue, const Answer& answer, absl::Duration now) {
  Attempt& attempt = attempts_.at(answer.id);
  RouteState& route = *attempt.route;
  attempt.in_flight = false;
  --in_flight_;
  switch (answer.kind) {
    case Answer::Kind::kDelivered:
      queue.OnDelivered(*attempt.index);
      break;
    case Answer::Kind::kRefused:
      queue.OnRefused(*attempt.index, answer.problem);
      break;
    case Answer::Kind::kByItem:
      OnItems(queue, answer, now);
      break;
    case Answer::Kind::kFailed:
    case Answer::Kind::kOverloaded:
      route.throttle.OnFailure(answer, attempt.failures > 0, attempt.started_at, now);
      NoteFailure(attempt, answer, now);
      retries_.emplace(attempt.retry_at, *attempt.index);
      return false;
  }
  attempts_.erase(answer.id);
  route.throttle.OnSettled();
  return route.route.order == Order::kStrict;
}

void RequestSender::OnItems(RequestQueue& queue, const Answer& answer, absl::Duration now) {
  const Attempt& attempt = attempts_.at(answer.id);
  const Members& members = queue.items()[*attempt.index].members;
  for (size_t at = 0; at < members.size(); ++at) {
    const Answer::Item& item = answer.items.at(at);
    if (item.kind != Answer::Kind::kFailed) continue;
    const Record& record = queue.record(members[at]);
    NoteFailure(failed_items_[{*record.partition, record.offset}] = attempt,
                {answer.id, item.kind, item.problem, answer.retry_after}, now);
  }
  queue.OnItems(*attempt.index, answer.items);
}

// A request is retried without end, since an outage is never a bad record. The wait doubles.
void RequestSender::NoteFailure(Attempt& attempt, const Answer& answer, absl::Duration now) {
  if (attempt.failures++ == 0) attempt.failing_since = attempt.started_at;
  attempt.problem = answer.problem;
  if (answer.retry_after > kLongestBackoff)
    absl::StrAppend(&attempt.problem, "; it asks for a wait of ",
                    absl::FormatDuration(answer.retry_after));
  const absl::Duration backoff =
      Backoff(attempt.failures, kLongestBackoff, absl::StrCat(answer.id));
  attempt.retry_at = now + std::max(backoff, answer.retry_after);
}

bool RequestSender::has_ready() const {
  return std::ranges::any_of(routes_, [](const RouteState& route) { return !route.ready.empty(); });
}

absl::Status RequestSender::FindTrouble(const RequestQueue& queue, absl::Duration now) const {
  for (const RouteState& route : routes_) {
    if (!route.ready.empty()) RETURN_IF_ERROR(endpoint_.CheckPrepared(route.route, now));
  }
  const Attempt* oldest = nullptr;
  for (const auto& [id, attempt] : attempts_) {
    if (attempt.failures == 0 || now - attempt.failing_since < kTroubleAfter) continue;
    if (oldest == nullptr || attempt.index < oldest->index) oldest = &attempt;
  }
  if (oldest == nullptr) return absl::OkStatus();
  return Unavailable("sending ", queue.PlaceOf(*oldest->index), " to ",
                     endpoint_.HostOf(oldest->route->route), ": ", oldest->problem);
}

}  // namespace oncesink::planned
