#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "clients/http/authorizer.h"
#include "clients/http/transport.h"
#include "sinks/http/config.h"
#include "sinks/http/request_signer.h"
#include "sinks/planned/destination.h"

namespace oncesink::http_sink {

// Sends messages with their logins and signatures, and says what each response means.
class HttpEndpoint final : public planned::Endpoint {
 public:
  HttpEndpoint(const Config& config, http::Transport& transport, const Clock& clock);

  // Fails unless each host can be reached and each token be had. It sends no record.
  absl::Status Probe();

  std::vector<const planned::Route*> routes() const override;
  std::string HostOf(const planned::Route& route) const override;
  std::optional<absl::Duration> Prepare(const planned::Route& route, absl::Duration now) override;
  absl::Status CheckPrepared(const planned::Route& route, absl::Duration now) const override;
  void Start(planned::RequestId id, const planned::Route& route,
             std::unique_ptr<planned::Request> request, absl::Duration now) override;
  void Cancel(planned::RequestId id) override;
  absl::StatusOr<std::vector<planned::Answer>> Wait(absl::Duration timeout) override;

 private:
  // What one route's requests are sent with.
  struct Credentials {
    const Route& route;
    http::Authorizer& authorizer;
    RequestSigner signer{route};
  };
  struct InFlight {
    const Credentials* credentials = nullptr;
    int64_t auth_version = 0;
  };

  size_t PlaceOf(const planned::Route& route) const;
  planned::Answer AnswerOf(const http::Response& response, const Route& route) const;

  const Config& config_;
  const Masks masks_;  // A response may quote a secret.
  http::Transport& transport_;
  const Clock& clock_;
  std::map<const Route*, http::Authorizer> authorizers_;  // They are by the route that has `auth`.
  std::vector<Credentials> credentials_;                  // They are in the order of the routes.
  absl::flat_hash_map<http::Ticket, InFlight> in_flight_;
  absl::flat_hash_map<http::Ticket, http::Authorizer*> token_requests_;
  uint64_t token_requests_made_ = 0;
};

}  // namespace oncesink::http_sink
