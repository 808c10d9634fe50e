#include "clients/http/authorizer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/backoff.h"
#include "base/secrets.h"
#include "base/text.h"

namespace oncesink::http {
namespace {

constexpr absl::Duration kRereadAfter = absl::Seconds(10);
constexpr absl::Duration kUnstatedLifetime = absl::Hours(1);
// An endpoint that refuses every token must not turn us against the one that issues them.
constexpr absl::Duration kLeastBetweenRenewals = absl::Seconds(1);
constexpr absl::Duration kLongestBackoff = absl::Seconds(10);
constexpr size_t kLargestTokenResponse = 64 << 10;

absl::StatusOr<std::string> Secret(const config::Deferred& written) {
  ASSIGN_OR_RETURN(std::string secret, written.Get());
  RememberSecret(secret, kMask);
  return secret;
}

std::string FieldOf(const absl::StatusOr<config::Node>& object, std::string_view name) {
  if (!object.ok()) return "";
  const auto found = std::ranges::find(object->children, name, &config::Node::key);
  return found != object->children.end() && found->kind != config::Node::Kind::kNull ? found->text
                                                                                     : "";
}

}  // namespace

std::optional<Request> Authorizer::Renew(absl::Duration now) {
  if (now < renew_at_) return std::nullopt;
  renew_at_ = absl::InfiniteDuration();
  asked_at_ = now;
  if (!has_header()) return std::nullopt;
  if (auth_.type != Auth::Type::kOauth2) {
    Settle(ReadSecrets(now), now);
    return std::nullopt;
  }
  absl::StatusOr<Request> request = TokenRequest();
  if (request.ok()) return *std::move(request);
  Settle(request.status(), now);
  return std::nullopt;
}

absl::Status Authorizer::RenewThrough(Transport& transport, const Clock& clock) {
  if (std::optional<Request> request = Renew(clock.Steady())) {
    const absl::StatusOr<Response> response = Exchange(transport, *std::move(request));
    if (response.ok()) {
      OnToken(*response, clock.Steady());
    } else {
      Settle(response.status(), clock.Steady());
    }
  }
  return is_ready(clock.Steady()) ? absl::OkStatus() : problem_;
}

void Authorizer::OnToken(const Response& response, absl::Duration now) {
  Settle(AcceptToken(response, now), now);
}

void Authorizer::OnRefused(int64_t version, absl::Duration now) {
  const bool is_renewing = renew_at_ == absl::InfiniteDuration() || failures_ > 0;
  if (version != version_) return;
  good_until_ = now;
  if (!is_renewing) renew_at_ = std::min(renew_at_, asked_at_ + kLeastBetweenRenewals);
}

void Authorizer::Settle(const absl::Status& result, absl::Duration now) {
  problem_ = result;
  failures_ = result.ok() ? 0 : failures_ + 1;
  if (!result.ok())
    renew_at_ =
        now + Backoff(failures_, kLongestBackoff, absl::StrCat(absl::ToInt64Nanoseconds(now)));
}

absl::Status Authorizer::Adopt(std::string_view scheme, std::string_view credentials) {
  recent_tokens_.Add(credentials);
  if (credentials.empty() || !IsHeaderText(credentials))
    return Unavailable(
        "auth: the token is empty, or holds a line break or another control character");
  header_ = absl::StrCat("Authorization: ", scheme, " ", credentials);
  ++version_;
  return absl::OkStatus();
}

// They may come from a file that is rotated.
absl::Status Authorizer::ReadSecrets(absl::Duration now) {
  if (auth_.type == Auth::Type::kBasic) {
    ASSIGN_OR_RETURN(const std::string user, auth_.user.Get());
    ASSIGN_OR_RETURN(const std::string password, Secret(auth_.password));
    RETURN_IF_ERROR(Adopt("Basic", absl::Base64Escape(absl::StrCat(user, ":", password))));
  } else if (auth_.type == Auth::Type::kApiKey) {
    ASSIGN_OR_RETURN(const std::string written, Secret(auth_.api_key));
    std::string_view key = absl::StripAsciiWhitespace(written);
    if (absl::StartsWithIgnoreCase(key, "ApiKey ")) key = key.substr(key.find(' ') + 1);
    // Base64 has no colon.
    RETURN_IF_ERROR(
        Adopt("ApiKey", key.contains(':') ? absl::Base64Escape(key) : std::string(key)));
  } else {
    ASSIGN_OR_RETURN(const std::string written, auth_.token.Get());
    std::string_view token = absl::StripAsciiWhitespace(written);
    if (absl::StartsWithIgnoreCase(token, "Bearer ")) token = token.substr(token.find(' ') + 1);
    RETURN_IF_ERROR(Adopt("Bearer", token));
  }
  good_until_ = absl::InfiniteDuration();
  renew_at_ = now + kRereadAfter;
  return absl::OkStatus();
}

absl::StatusOr<Request> Authorizer::TokenRequest() const {
  ASSIGN_OR_RETURN(const std::string url, auth_.token_url.Get());
  ASSIGN_OR_RETURN(const std::string id, auth_.client_id.Get());
  ASSIGN_OR_RETURN(const std::string secret, Secret(auth_.client_secret));
  Request request = {&settings_,
                     "POST",
                     std::string(absl::StripAsciiWhitespace(url)),
                     {"Accept: application/json"},
                     "grant_type=client_credentials",
                     kLargestTokenResponse};
  const auto add = [&](std::string_view name, std::string_view value) {
    if (!value.empty()) absl::StrAppend(&*request.body, "&", name, "=", PercentEncoded(value));
  };
  add("scope", auth_.scope);
  add("audience", auth_.audience);
  if (auth_.credentials_in_body) {
    add("client_id", id);
    add("client_secret", secret);
  } else {
    request.headers.push_back(
        "Authorization: Basic " +
        absl::Base64Escape(PercentEncoded(id) + ":" + PercentEncoded(secret)));
  }
  return request;
}

absl::Status Authorizer::AcceptToken(const Response& response, absl::Duration now) {
  const absl::StatusOr<config::Node> answer = config::ParseJson(response.body);
  const std::string token = FieldOf(answer, "access_token");
  if (response.status / 100 != 2 || token.empty()) {
    // The rest of the body may hold a token under another name.
    const Response shown = {
        .status = response.status,
        .error = response.error,
        .body = absl::StrCat(FieldOf(answer, "error"), " ", FieldOf(answer, "error_description"))};
    return Unavailable("auth.token_url gave no access_token: ", shown.Describe());
  }
  RETURN_IF_ERROR(Adopt("Bearer", token));
  double seconds = 0;
  const bool stated = absl::SimpleAtod(FieldOf(answer, "expires_in"), &seconds) && seconds > 0;
  const absl::Duration lifetime = std::clamp(stated ? absl::Seconds(seconds) : kUnstatedLifetime,
                                             kLeastBetweenRenewals, absl::Hours(24));
  // The answer may have lain unread, and then is at least worth a try.
  good_until_ = std::max(asked_at_ + lifetime, now + kLeastBetweenRenewals);
  renew_at_ = asked_at_ + lifetime * 3 / 4;
  return absl::OkStatus();
}

}  // namespace oncesink::http
