#include "sinks/http/endpoint.h"

#include "clients/aws/signing.h"

namespace oncesink::http_sink {
namespace {

constexpr int kNoContent = 204;
constexpr int kUnauthorized = 401;
constexpr absl::Duration kWaitForAws = absl::Milliseconds(100);
constexpr absl::Duration kWaitForAwsInProbe = absl::Seconds(10);

bool SignsForAws(const Route& route) { return route.auth.type == http::Auth::Type::kAwsSigV4; }

// Status 0 stands for no response at all.
bool ShowsOverload(int status) {
  return status == 0 || status == 429 || (status >= 502 && status <= 504);
}

http::Ticket TicketOf(planned::RequestId id) { return http::Ticket{std::to_underlying(id)}; }

}  // namespace

HttpEndpoint::HttpEndpoint(const Config& config, const aws::Settings& aws,
                           http::Transport& transport, const Clock& clock)
    : config_(config),
      masks_(config::MasksFor(config.written, config.exposure)),
      aws_source_(aws),
      transport_(transport),
      clock_(clock) {
  for (const Route& route : config.routes) {
    const Route& owner = route.has_own_auth ? route : config.base;
    credentials_.push_back(
        {route, authorizers_.try_emplace(&owner, owner.auth, owner.settings).first->second});
    if (SignsForAws(route))
      credentials_.back().aws_region =
          route.auth.region.empty() ? aws::RegionOf(aws) : route.auth.region;
  }
}

// This decides which responses are retried. RequestSender decides when.
planned::Answer HttpEndpoint::AnswerOf(const http::Response& response, const InFlight& sent) {
  using Kind = planned::Answer::Kind;
  const Route& route = sent.credentials->route;
  const planned::RequestId id{std::to_underlying(response.ticket)};
  if (route.success[response.status]) {
    // A receiver that reports on writes still answers a delete with 204.
    const bool needs_no_body = sent.is_bare_delete && response.status == kNoContent;
    if (!route.response.are_set() || needs_no_body) return {id, Kind::kDelivered};
    return reader_.Read(route.response, response, sent.records);
  }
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
  if (SignsForAws(static_cast<const Route&>(route))) {
    aws_ = aws_source_.Get(kWaitForAws);
    return aws_.ok() ? std::nullopt : std::optional(now + kWaitForAws);
  }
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
  if (SignsForAws(static_cast<const Route&>(route))) return aws_.status();
  const http::Authorizer& authorizer = credentials_[PlaceOf(route)].authorizer;
  return authorizer.is_ready(now) ? absl::OkStatus() : authorizer.problem();
}

void HttpEndpoint::Start(planned::RequestId id, const planned::Route& route,
                         std::unique_ptr<planned::Request> request, absl::Duration now) {
  Credentials& credentials = credentials_[PlaceOf(route)];
  auto& message = static_cast<Message&>(*request);
  const InFlight sent = {&credentials, credentials.authorizer.version(), message.records,
                         message.method == "DELETE" && !message.body};
  credentials.signer.Refresh(now);
  http::Request complete = credentials.signer.Complete(
      std::move(message), credentials.authorizer.header(), clock_.Wall());
  // One byte more shows that a body is too large.
  if (credentials.route.response.are_set()) complete.keep_bytes = kLargestResponse + 1;
  if (const absl::Status status = SignForAws(credentials, complete); !status.ok()) {
    unsent_.push_back({id, planned::Answer::Kind::kFailed, std::string(status.message())});
    return;
  }
  in_flight_[TicketOf(id)] = sent;
  transport_.Start(TicketOf(id), std::move(complete));
}

absl::Status HttpEndpoint::SignForAws(const Credentials& credentials,
                                      http::Request& request) const {
  if (!SignsForAws(credentials.route)) return absl::OkStatus();
  RETURN_IF_ERROR(aws_.status());
  return aws::SignRequest(
      {*aws_, credentials.aws_region, credentials.route.auth.service, clock_.Wall()},
      request.method, request.url, request.body ? std::string_view(*request.body) : "",
      request.headers);
}

void HttpEndpoint::Cancel(planned::RequestId id) {
  std::erase_if(unsent_, [id](const planned::Answer& answer) { return answer.id == id; });
  in_flight_.erase(TicketOf(id));
  transport_.Cancel(TicketOf(id));
}

absl::StatusOr<std::vector<planned::Answer>> HttpEndpoint::Wait(absl::Duration timeout) {
  if (!unsent_.empty()) return std::exchange(unsent_, {});
  ASSIGN_OR_RETURN(const std::vector<http::Response> responses, transport_.Wait(timeout));
  const absl::Duration now = clock_.Steady();
  std::vector<planned::Answer> answers;
  answers.reserve(responses.size());
  for (const http::Response& response : responses) {
    if (auto asked = token_requests_.extract(response.ticket)) {
      asked.mapped()->OnToken(response, now);
      continue;
    }
    const InFlight sent = in_flight_.at(response.ticket);
    in_flight_.erase(response.ticket);
    const planned::Answer& answer = answers.emplace_back(AnswerOf(response, sent));
    if (answer.kind == planned::Answer::Kind::kFailed && response.status == kUnauthorized)
      sent.credentials->authorizer.OnRefused(sent.auth_version, now);
  }
  return answers;
}

absl::Status HttpEndpoint::CheckAws() {
  for (const Credentials& credentials : credentials_) {
    if (!SignsForAws(credentials.route)) continue;
    if (credentials.aws_region.empty())
      return NeedsOperator("aws_sigv4 needs a region; set auth.region or aws.region");
    absl::Status status = aws_source_.Get(absl::ZeroDuration()).status();
    if (OutcomeOf(status) == Outcome::kNeedsOperator) return status;
  }
  return absl::OkStatus();
}

absl::Status HttpEndpoint::Probe() {
  for (Credentials& credentials : credentials_) {
    if (SignsForAws(credentials.route))
      RETURN_IF_ERROR(aws_source_.Get(kWaitForAwsInProbe).status());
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
