#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "base/secrets.h"
#include "clients/http/transport.h"

namespace oncesink::http {

// Keeps an Authorization header fresh. It does no I/O with servers itself, so that waiting for a
// token holds up nothing else. Times are of a steady clock. One thread at a time uses it.
class Authorizer {
 public:
  Authorizer(const Auth& auth, const Settings& settings) : auth_(auth), settings_(settings) {}

  // Renews the header if that is due. Where that takes a request, the caller sends the one that is
  // returned, and hands its answer to OnToken.
  std::optional<Request> Renew(absl::Duration now);
  void OnToken(const Response& response, absl::Duration now);
  // Does both of those, waiting on a transport that carries nothing else.
  absl::Status RenewThrough(Transport& transport, const Clock& clock);
  // A request with this version of the header got a 401.
  void OnRefused(int64_t version, absl::Duration now);

  bool is_ready(absl::Duration now) const { return !has_header() || now < good_until_; }
  // Returns the whole line, or nothing if there is no auth.
  const std::string& header() const { return header_; }
  int64_t version() const { return version_; }
  absl::Duration renew_at() const { return renew_at_; }
  // Returns why the last renewal failed.
  const absl::Status& problem() const { return problem_; }

 private:
  // More than a request that is still in flight can have seen.
  static constexpr size_t kTokensMasked = 40;

  // A signature is another for each request, and is not made here.
  bool has_header() const {
    return auth_.type != Auth::Type::kNone && auth_.type != Auth::Type::kAwsSigV4;
  }
  absl::Status ReadSecrets(absl::Duration now);
  absl::StatusOr<Request> TokenRequest() const;
  absl::Status AcceptToken(const Response& response, absl::Duration now);
  absl::Status Adopt(std::string_view scheme, std::string_view credentials);
  void Settle(const absl::Status& result, absl::Duration now);

  const Auth& auth_;
  const Settings& settings_;
  std::string header_;
  HeldSecrets recent_tokens_{kTokensMasked};
  int64_t version_ = 0;
  absl::Duration asked_at_;
  absl::Duration renew_at_ = -absl::InfiniteDuration();
  absl::Duration good_until_ = -absl::InfiniteDuration();
  int failures_ = 0;
  absl::Status problem_;
};

}  // namespace oncesink::http
