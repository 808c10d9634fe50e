#include "clients/http/client.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "clients/aws/signing.h"

namespace oncesink::http {
namespace {

constexpr absl::Duration kWaitForCredentials = absl::Seconds(10);
constexpr size_t kLongestQuote = 600;

// Keeps the path and the parameters of both.
std::string JoinUrl(std::string_view base, std::string_view rest) {
  const std::pair<std::string_view, std::string_view> own =
      absl::StrSplit(absl::StripAsciiWhitespace(base), absl::MaxSplits('?', 1));
  const std::pair<std::string_view, std::string_view> more =
      absl::StrSplit(rest, absl::MaxSplits('?', 1));
  const bool has_own = !own.second.empty();
  const bool has_more = !more.second.empty();
  return absl::StrCat(absl::StripSuffix(own.first, "/"), more.first, has_own || has_more ? "?" : "",
                      own.second, has_own && has_more ? "&" : "", more.second);
}

}  // namespace

config::Type<config::Deferred> ServerUrlType() {
  return config::DeferredUrl([](std::string_view url) -> absl::Status {
    RETURN_IF_ERROR(OriginOf(url).status());
    return url.contains('#') ? BadData("must have no #; in a password, write it as %23")
                             : absl::OkStatus();
  });
}

Client::Client(const Server& server, const aws::Settings& aws, Masks masks)
    : server_(server),
      masks_(std::move(masks)),
      aws_settings_(aws),
      aws_(aws),
      authorizer_(server.auth, server.settings) {}

absl::Status Client::LogIn(Request& request) {
  const Auth& auth = server_.auth;
  if (auth.type != Auth::Type::kAwsSigV4) {
    RETURN_IF_ERROR(authorizer_.RenewThrough(*transport_, clock_));
    if (!authorizer_.header().empty()) request.headers.push_back(authorizer_.header());
    return absl::OkStatus();
  }
  const std::string region = auth.region.empty() ? aws::RegionOf(aws_settings_) : auth.region;
  if (region.empty())
    return NeedsOperator("aws_sigv4 needs a region; set auth.region or aws.region");
  ASSIGN_OR_RETURN(const aws::Credentials credentials, aws_.Get(kWaitForCredentials));
  return aws::SignRequest({credentials, region, auth.service, clock_.Wall()}, request.method,
                          request.url, request.body ? std::string_view(*request.body) : "",
                          request.headers);
}

absl::StatusOr<Response> Client::Send(Request request) {
  ASSIGN_OR_RETURN(const std::string base, server_.urls[next_url_].Get());
  request.url = JoinUrl(base, request.url);
  request.settings = &server_.settings;
  RETURN_IF_ERROR(LogIn(request));
  absl::StatusOr<Response> response = Exchange(*transport_, std::move(request));
  if (!response.ok()) return ReplyLost(response.status().message());
  if (RefusesLogin(*response)) authorizer_.OnRefused(authorizer_.version(), clock_.Steady());
  if (response->status == 0 || (response->status >= 502 && response->status <= 504))
    next_url_ = (next_url_ + 1) % server_.urls.size();
  if (response->status != 0 && response->error.empty()) return response;
  return ReplyLost("no whole answer from ", OriginOf(base).value_or("the server"), ": ",
                   response->error);
}

std::string Client::Quote(std::string_view text) const {
  return Printable(masks_.Apply(Redact(absl::StripAsciiWhitespace(text))), kLongestQuote);
}

}  // namespace oncesink::http
