#pragma once

#include <memory>
#include <string>
#include <vector>

#include "clients/aws/credentials.h"
#include "clients/http/authorizer.h"
#include "clients/http/transport.h"

namespace oncesink::http {

// A store that speaks HTTP, as a config names it.
struct Server {
  std::vector<config::Deferred> urls;  // Any of them will do.
  Auth auth;
  Settings settings;
};

config::Type<config::Deferred> ServerUrlType();

// Iceberg's catalogs may answer an expired token with 419.
inline bool RefusesLogin(const Response& response) {
  return response.status == 401 || response.status == 419;
}

// Sends one request at a time to a server, with its login. One thread at a time uses it, but any
// may call Interrupt.
class Client {
 public:
  // `server` must outlive it. The masks are for what the server may quote of its config.
  Client(const Server& server, const aws::Settings& aws, Masks masks);

  // The request's `url` is only what follows the server's, such as "/_bulk?a=b". Any whole answer
  // is a success. With none the reply is lost, and the next request goes to the next URL.
  absl::StatusOr<Response> Send(Request request);

  // Returns a server's words as a message may quote them.
  std::string Quote(std::string_view text) const;
  // It fails if it is interrupted.
  absl::Status Pause(absl::Duration time) { return transport_->Wait(time).status(); }
  void Interrupt() { transport_->Interrupt(); }

 private:
  absl::Status LogIn(Request& request);

  const Server& server_;
  const Masks masks_;
  const aws::Settings aws_settings_;
  aws::CredentialsSource aws_;
  Authorizer authorizer_;
  const std::unique_ptr<Transport> transport_ = MakeCurlTransport();
  SystemClock clock_;
  size_t next_url_ = 0;
};

}  // namespace oncesink::http
