#include "sinks/http/courier.h"

#include <algorithm>

#include "base/backoff.h"

namespace oncesink::http_sink {
namespace {

// A fault repeats at most what one round has delivered.
constexpr absl::Duration kLongestRound = absl::Seconds(1);
// A round that only waits ends sooner, so that newer records get their turn.
constexpr absl::Duration kLongestLull = absl::Milliseconds(100);
constexpr absl::Duration kLongestBackoff = absl::Seconds(10);
constexpr absl::Duration kTroubleAfter = absl::Milliseconds(500);

}  // namespace

Courier::Courier(const Config& config, http::Transport& transport, const Clock& clock)
    : config_(config), transport_(transport), clock_(clock) {
  for (const Route& route : config.routes) {
    Throttle& throttle =
        throttles_
            .try_emplace({route.url->origin, route.has_own_limits ? &route : nullptr},
                         route.concurrency, route.rate_limit)
            .first->second;
    const Route& owner = route.has_own_auth ? route : config.base;
    lines_.push_back({route, throttle,
                      authorizers_.try_emplace(&owner, owner.auth, owner.settings).first->second});
  }
}

absl::Status Courier::Run(Agenda& agenda, absl::Duration start_until) {
  Resume(agenda);
  absl::Duration now = clock_.Steady();
  const absl::Duration deadline = now + kLongestRound;
  absl::Duration heard_at = now;
  for (bool must_commit = false; !must_commit && now < deadline;) {
    Admit(agenda);
    absl::Duration wake_at = deadline;
    if (now < start_until) {
      ASSIGN_OR_RETURN(const absl::Duration due_at, StartDue(agenda, now));
      wake_at = std::min({wake_at, due_at, start_until});
    }
    const bool has_more = now < start_until && (has_ready() || !retries_.empty());
    if (!is_busy() && !has_more) break;
    if (!has_more || !has_ready()) {
      if (now - heard_at >= kLongestLull) break;
      wake_at = std::min(wake_at, heard_at + kLongestLull);
    }

    ASSIGN_OR_RETURN(const std::vector<http::Response> responses, transport_.Wait(wake_at - now));
    now = clock_.Steady();
    if (!responses.empty()) heard_at = now;
    for (const http::Response& response : responses)
      must_commit |= OnResponse(agenda, response, now);
  }
  trouble_ = FindTrouble(agenda, now);
  return absl::OkStatus();
}

// After a failed commit or a new claim, a request may no longer be wanted, or be next.
void Courier::Resume(Agenda& agenda) {
  started_.clear();
  retries_ = {};
  for (Line& line : lines_) line.ready = {};
  for (auto& [ticket, attempt] : attempts_) attempt.errand.reset();
  Admit(agenda);
  absl::erase_if(attempts_, [this](const auto& entry) {
    const auto& [ticket, attempt] = entry;
    if (!attempt.errand && attempt.in_flight) {
      transport_.Cancel(ticket);
      attempt.line->throttle.OnCancel();
      --in_flight_;
    }
    return !attempt.errand;
  });
}

void Courier::Admit(Agenda& agenda) {
  for (const Agenda::Id id : agenda.TakeReady()) {
    const auto known = attempts_.find(agenda.errands()[id].ticket());
    if (known == attempts_.end()) {
      LineOf(agenda, id).ready.push(id);
      continue;
    }
    known->second.errand = id;
    if (!known->second.in_flight) retries_.emplace(known->second.retry_at, id);
  }
}

// Returns when there may next be something to start.
absl::StatusOr<absl::Duration> Courier::StartDue(Agenda& agenda, absl::Duration now) {
  for (; !retries_.empty() &&
         (retries_.top().first <= now || !agenda.MayStart(retries_.top().second));
       retries_.pop())
    LineOf(agenda, retries_.top().second).ready.push(retries_.top().second);

  while (true) {
    absl::Duration due_at = retries_.empty() ? absl::InfiniteDuration() : retries_.top().first;
    Line* oldest = nullptr;
    for (Line& line : lines_) {
      if (!line.ready.empty() && !agenda.MayStart(line.ready.top())) line.ready = {};
      if (line.ready.empty()) continue;
      RenewAuth(line.authorizer, now);
      const absl::Duration opens_at =
          line.authorizer.is_ready(now) ? line.throttle.opens_at() : line.authorizer.renew_at();
      due_at = std::min(due_at, opens_at);
      if (opens_at <= now && (oldest == nullptr || line.ready.top() < oldest->ready.top()))
        oldest = &line;
    }
    if (oldest == nullptr) return due_at;
    RETURN_IF_ERROR(Start(agenda, *oldest, now));
  }
}

void Courier::RenewAuth(http::Authorizer& authorizer, absl::Duration now) {
  std::optional<http::Request> request = authorizer.Renew(now);
  if (!request) return;
  const http::Ticket ticket{++token_requests_made_};
  token_requests_[ticket] = &authorizer;
  transport_.Start(ticket, *std::move(request));
}

absl::Status Courier::Start(Agenda& agenda, Line& line, absl::Duration now) {
  const Agenda::Id id = line.ready.top();
  line.ready.pop();
  ASSIGN_OR_RETURN(Message message, agenda.MessageOf(id));
  const http::Ticket ticket = agenda.errands()[id].ticket();
  Attempt& attempt = attempts_[ticket];
  attempt.line = &line;
  attempt.errand = id;
  attempt.in_flight = true;
  attempt.auth_version = line.authorizer.version();
  attempt.started_at = now;
  ++in_flight_;
  started_.push_back(ticket);
  line.throttle.OnStart(now);
  line.stamper.Refresh(now);
  transport_.Start(ticket,
                   line.stamper.Stamp(std::move(message), line.authorizer.header(), clock_.Wall()));
  return absl::OkStatus();
}

// Returns whether a commit must come before the next request.
bool Courier::OnResponse(Agenda& agenda, const http::Response& response, absl::Duration now) {
  if (auto asked = token_requests_.extract(response.ticket)) {
    asked.mapped()->OnToken(response, now);
    return false;
  }
  Attempt& attempt = attempts_.at(response.ticket);
  const Agenda::Id id = *attempt.errand;
  Line& line = *attempt.line;
  attempt.in_flight = false;
  --in_flight_;

  const bool delivered = line.route.success[response.status];
  if (delivered || line.route.reject[response.status]) {
    attempts_.erase(response.ticket);
    line.throttle.OnSettled();
    delivered ? agenda.OnDelivered(id) : agenda.OnRefused(id, response.Describe(masks_));
    return line.route.order == Order::kStrict;
  }
  if (response.status == 401) line.authorizer.OnRefused(attempt.auth_version, now);
  line.throttle.OnFailure(response, attempt.failures > 0, attempt.started_at, now);
  if (attempt.failures++ == 0) attempt.failing_since = attempt.started_at;
  attempt.problem = response.Describe(masks_);
  if (response.retry_after > kLongestBackoff)
    absl::StrAppend(&attempt.problem, "; it asks for a wait of ",
                    absl::FormatDuration(response.retry_after));
  attempt.retry_at =
      now + std::max(Backoff(attempt.failures, kLongestBackoff, absl::StrCat(response.ticket)),
                     response.retry_after);
  retries_.emplace(attempt.retry_at, id);
  return false;
}

bool Courier::has_ready() const {
  return std::ranges::any_of(lines_, [](const Line& line) { return !line.ready.empty(); });
}

absl::Status Courier::FindTrouble(const Agenda& agenda, absl::Duration now) const {
  for (const Line& line : lines_) {
    if (!line.ready.empty() && !line.authorizer.is_ready(now))
      RETURN_IF_ERROR(line.authorizer.problem());
  }
  const Attempt* oldest = nullptr;
  for (const auto& [ticket, attempt] : attempts_) {
    if (attempt.failures == 0 || now - attempt.failing_since < kTroubleAfter) continue;
    if (oldest == nullptr || attempt.errand < oldest->errand) oldest = &attempt;
  }
  if (oldest == nullptr) return absl::OkStatus();
  return Unavailable("sending ", agenda.PlaceOf(*oldest->errand), " to ",
                     oldest->line->route.url->origin, ": ", oldest->problem);
}

absl::Status Courier::Probe() {
  for (Line& line : lines_) {
    RETURN_IF_ERROR(line.authorizer.RenewThrough(transport_, clock_));
    const std::string& origin = line.route.url->origin;
    ASSIGN_OR_RETURN(const http::Response connected,
                     http::Exchange(transport_, {.settings = &line.route.settings, .url = origin}));
    if (!connected.error.empty())
      return Unavailable("cannot connect to ", origin, ": ", connected.error);
  }
  return absl::OkStatus();
}

}  // namespace oncesink::http_sink
