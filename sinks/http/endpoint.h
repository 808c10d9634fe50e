#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "clients/aws/credentials.h"
#include "clients/http/authorizer.h"
#include "clients/http/transport.h"
#include "sinks/http/config.h"
#include "sinks/http/request_signer.h"
#include "sinks/planned/destination.h"

namespace oncesink::http_sink {

// Sends messages with their logins and signatures, and says what each response means.
class HttpEndpoint final : public planned::Endpoint {
 public:
  HttpEndpoint(const Config& config, const aws::Settings& aws, http::Transport& transport,
               const Clock& clock);

  // Fails if a route signs for AWS, and it is certain that it cannot.
  absl::Status CheckAws();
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
    std::string aws_region;
    RequestSigner signer{route};
  };
  struct InFlight {
    const Credentials* credentials = nullptr;
    int64_t auth_version = 0;
    size_t records = 0;
    bool is_bare_delete = false;
  };

  size_t PlaceOf(const planned::Route& route) const;
  planned::Answer AnswerOf(const http::Response& response, const InFlight& sent);
  absl::Status SignForAws(const Credentials& credentials, http::Request& request) const;

  const Config& config_;
  const Masks masks_;  // A response may quote a secret.
  ResponseReader reader_{masks_};
  aws::CredentialsSource aws_source_;
  absl::StatusOr<aws::Credentials> aws_;  // Prepare leaves them for Start.
  http::Transport& transport_;
  const Clock& clock_;
  std::map<const Route*, http::Authorizer> authorizers_;  // They are by the route that has `auth`.
  std::vector<Credentials> credentials_;                  // They are in the order of the routes.
  absl::flat_hash_map<http::Ticket, InFlight> in_flight_;
  absl::flat_hash_map<http::Ticket, http::Authorizer*> token_requests_;
  uint64_t token_requests_made_ = 0;
  std::vector<planned::Answer> unsent_;  // These requests could not be signed.
};

}  // namespace oncesink::http_sink
