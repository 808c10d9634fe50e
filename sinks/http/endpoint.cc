#include "sinks/http/endpoint.h"

namespace oncesink::http_sink {
namespace {

constexpr int kUnauthorized = 401;

// Status 0 stands for no response at all.
bool ShowsOverload(int status) {
  return status == 0 || status == 429 || (status >= 502 && status <= 504);
}

http::Ticket TicketOf(planned::RequestId id) { return http::Ticket{std::to_underlying(id)}; }

}  // namespace

HttpEndpoint::HttpEndpoint(const Config& config, http::Transport& transport, const Clock& clock)
    : config_(config),
      masks_(config::MasksFor(config.written, config.exposure)),
      transport_(transport),
      clock_(clock) {
  for (const Route& route : config.routes) {
    const Route& owner = route.has_own_auth ? route : config.base;
    credentials_.push_back(
        {route, authorizers_.try_emplace(&owner, owner.auth, owner.settings).first->second});
  }
}

// This decides which responses are retried. RequestSender decides when.
planned::Answer HttpEndpoint::AnswerOf(const http::Response& response, const Route& route) const {
  using Kind = planned::Answer::Kind;
  const planned::RequestId id{std::to_underlying(response.ticket)};
  if (route.success[response.status]) return {id, Kind::kDelivered};
  if (route.reject[response.status]) return {id, Kind::kRefused, response.Describe(masks_)};
  return {id, ShowsOverload(response.status) ? Kind::kOverloaded : Kind::kFailed,
          response.Describe(masks_), response.retry_after};
}

size_t HttpEndpoint::PlaceOf(const planned::Route& route) const {
  return &static_cast<const Route&>(route) - config_.routes.data();
}

std::vector<const planned::Route*> HttpEndpoint::routes() const {
  std::vector<const planned::Route*> all;
  all.reserve(config_.routes.size());
  for (const Route& route : config_.routes) all.push_back(&route);
  return all;
}

std::string HttpEndpoint::HostOf(const planned::Route& route) const {
  return static_cast<const Route&>(route).url->origin;
}

std::optional<absl::Duration> HttpEndpoint::Prepare(const planned::Route& route,
                                                    absl::Duration now) {
  http::Authorizer& authorizer = credentials_[PlaceOf(route)].authorizer;
  if (std::optional<http::Request> request = authorizer.Renew(now)) {
    const http::Ticket ticket{++token_requests_made_};
    token_requests_[ticket] = &authorizer;
    transport_.Start(ticket, *std::move(request));
  }
  if (authorizer.is_ready(now)) return std::nullopt;
  return authorizer.renew_at();
}

absl::Status HttpEndpoint::CheckPrepared(const planned::Route& route, absl::Duration now) const {
  const http::Authorizer& authorizer = credentials_[PlaceOf(route)].authorizer;
  return authorizer.is_ready(now) ? absl::OkStatus() : authorizer.problem();
}

void HttpEndpoint::Start(planned::RequestId id, const planned::Route& route,
                         std::unique_ptr<planned::Request> request, absl::Duration now) {
  Credentials& credentials = credentials_[PlaceOf(route)];
  in_flight_[TicketOf(id)] = {&credentials, credentials.authorizer.version()};
  credentials.signer.Refresh(now);
  transport_.Start(TicketOf(id),
                   credentials.signer.Complete(std::move(static_cast<Message&>(*request)),
                                               credentials.authorizer.header(), clock_.Wall()));
}

void HttpEndpoint::Cancel(planned::RequestId id) {
  in_flight_.erase(TicketOf(id));
  transport_.Cancel(TicketOf(id));
}

absl::StatusOr<std::vector<planned::Answer>> HttpEndpoint::Wait(absl::Duration timeout) {
  ASSIGN_OR_RETURN(const std::vector<http::Response> responses, transport_.Wait(timeout));
  const absl::Duration now = clock_.Steady();
  std::vector<planned::Answer> answers;
  answers.reserve(responses.size());
  for (const http::Response& response : responses) {
    if (auto asked = token_requests_.extract(response.ticket)) {
      asked.mapped()->OnToken(response, now);
      continue;
    }
    const auto [credentials, auth_version] = in_flight_.at(response.ticket);
    in_flight_.erase(response.ticket);
    const planned::Answer& answer = answers.emplace_back(AnswerOf(response, credentials->route));
    if (answer.kind == planned::Answer::Kind::kFailed && response.status == kUnauthorized)
      credentials->authorizer.OnRefused(auth_version, now);
  }
  return answers;
}

absl::Status HttpEndpoint::Probe() {
  for (Credentials& credentials : credentials_) {
    RETURN_IF_ERROR(credentials.authorizer.RenewThrough(transport_, clock_));
    const Route& route = credentials.route;
    ASSIGN_OR_RETURN(
        const http::Response connected,
        http::Exchange(transport_, {.settings = &route.settings, .url = route.url->origin}));
    if (!connected.error.empty())
      return Unavailable("cannot connect to ", route.url->origin, ": ", connected.error);
  }
  return absl::OkStatus();
}

}  // namespace oncesink::http_sink
