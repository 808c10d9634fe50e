#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "connector/api/message.h"
#include "connector/api_config.h"

namespace httplib {
class Server;
}

namespace oncesink::api {

// Listens, and hands the requests that pass the guard to a handler, on threads of its own.
class Server {
 public:
  using Handler = std::function<Response(const Request&)>;

  // Takes the port, and serves nobody yet.
  static absl::StatusOr<std::unique_ptr<Server>> Bind(const Config& config);
  ~Server();

  void Start(Handler handler);

  int port() const { return port_; }
  std::string url() const;

 private:
  explicit Server(const Config& config);

  const Config& config_;
  std::unique_ptr<httplib::Server> server_;
  int port_ = 0;
  std::jthread thread_;
};

// Checks whether the certificate and its key can be used.
absl::Status CheckCertificate(const Config& config);

}  // namespace oncesink::api
