#include "connector/api/server.h"

#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "base/log.h"
#include "base/socket_deadlines.h"
#include "connector/api/guard.h"

// curl labels a body as a form unless told otherwise, and the library's own limit for those is 8
// KiB.
#define CPPHTTPLIB_FORM_URL_ENCODED_PAYLOAD_MAX_LENGTH oncesink::api::kMaxBodyBytes
#define CPPHTTPLIB_LISTEN_BACKLOG 128
// The library would count on one idle thread for several new connections, so none is kept.
#define CPPHTTPLIB_THREAD_POOL_IDLE_TIMEOUT 0
#include "httplib.h"

namespace oncesink::api {
namespace {

// A connection keeps its thread, so idle ones must not stay long.
constexpr size_t kMostThreads = 64;
constexpr size_t kMostWaiting = 256;
constexpr time_t kKeepAliveSeconds = 1;
// A client has so long to send a request, and again to read the answer and send the next.
constexpr absl::Duration kClientTime = absl::Seconds(10);
constexpr absl::Duration kLeastClientTime = absl::Seconds(1);

Request HeadOf(const httplib::Request& from) {
  Request request = {from.method == "HEAD" ? "GET" : from.method,
                     from.path,
                     {from.params.begin(), from.params.end()}};
  request.ends_with_slash = request.path.ends_with('/');
  while (request.path.size() > 1 && request.path.ends_with('/')) request.path.pop_back();
  for (const auto& [name, value] : from.headers)
    request.headers[absl::AsciiStrToLower(name)] = value;
  return request;
}

void Send(Response response, httplib::Response& to) {
  to.status = response.status;
  for (const auto& [name, value] : response.headers) to.set_header(name, value);
  if (!response.body.empty()) to.set_content(std::move(response.body), response.content_type);
}

// For what the library refuses by itself.
httplib::Server::HandlerResponse Explain(const httplib::Request& /*request*/,
                                         httplib::Response& response) {
  if (!response.body.empty()) return httplib::Server::HandlerResponse::Unhandled;
  Send(Response::Error(response.status,
                       response.status == 413
                           ? absl::StrCat("a body may have ", kMaxBodyBytes >> 10, " KiB at most")
                           : httplib::status_message(response.status)),
       response);
  return httplib::Server::HandlerResponse::Handled;
}

// These three are of the connection that this thread serves.
thread_local absl::Time accepted_at;
thread_local bool has_had_last_answer = false;
thread_local SocketDeadlines::Timer* deadline = nullptr;

// The library bounds each read, so a client that sends a byte now and then would stay for ever.
template <typename Base>
class WithDeadlines final : public Base {
 public:
  using Base::Base;

 private:
  bool process_and_close_socket(socket_t socket) override {
    SocketDeadlines::Timer timer(deadlines_, socket);
    // Waiting for a thread counts, so that a queue of slow clients is soon cleared.
    timer.Set(std::max(accepted_at + kClientTime - absl::Now(), kLeastClientTime));
    deadline = &timer;
    const absl::Cleanup forget = [] { deadline = nullptr; };
    // The library would wait for a first request only as long as for a later one.
    httplib::detail::keep_alive(this->svr_sock_, socket, absl::ToInt64Seconds(kClientTime));
    return Base::process_and_close_socket(socket);
  }

  SocketDeadlines deadlines_;
};

class ConnectionQueue final : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> serve) override {
    return threads_.enqueue([serve = std::move(serve), now = absl::Now()] {
      accepted_at = now;
      has_had_last_answer = false;
      serve();
    });
  }
  void shutdown() override { threads_.shutdown(); }

 private:
  httplib::ThreadPool threads_{0, kMostThreads, kMostWaiting};
};

// Each answer gives its client more time, so one that comes late must be the connection's last.
void BeforeAnswer(const httplib::Request& /*request*/, httplib::Response& response) {
  if (has_had_last_answer) return;
  deadline->Set(kClientTime);
  has_had_last_answer = absl::Now() - accepted_at > kClientTime;
  if (!has_had_last_answer) return;
  response.headers.erase("Keep-Alive");
  response.headers.erase("Connection");
  response.set_header("Connection", "close");
}

absl::StatusOr<std::unique_ptr<httplib::Server>> MakeServer(const TlsFiles& tls) {
  if (tls.certificate.empty()) return std::make_unique<WithDeadlines<httplib::Server>>();
  // The empty passphrase keeps OpenSSL from asking for one on the terminal.
  auto server = std::make_unique<WithDeadlines<httplib::SSLServer>>(
      tls.certificate.c_str(), (tls.key.empty() ? tls.certificate : tls.key).c_str(),
      tls.ca.empty() ? nullptr : tls.ca.c_str(), nullptr, "");
  if (server->is_valid()) return server;
  return NeedsOperator(
      "api.tls: cannot use ", tls.certificate, " with its key", tls.ca.empty() ? "" : " and CA",
      "; each must be a readable PEM file, and the key the certificate's, with no passphrase");
}

}  // namespace

absl::Status CheckCertificate(const Config& config) { return MakeServer(config.tls).status(); }

Server::Server(const Config& config) : config_(config) {}

Server::~Server() {
  if (thread_.joinable()) server_->stop();
}

absl::StatusOr<std::unique_ptr<Server>> Server::Bind(const Config& config) {
  std::unique_ptr<Server> self(new Server(config));
  ASSIGN_OR_RETURN(self->server_, MakeServer(config.tls));
  httplib::Server& server = *self->server_;
  server.new_task_queue = [] { return new ConnectionQueue(); };
  server.set_post_routing_handler(BeforeAnswer);
  server.set_payload_max_length(kMaxBodyBytes)
      .set_keep_alive_timeout(kKeepAliveSeconds)
      .set_tcp_nodelay(true);
  // With the library's SO_REUSEPORT, a second worker would silently share the port.
  server.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server.set_default_headers(
      {{"Cache-Control", "no-store"},
       {"X-Content-Type-Options", "nosniff"},
       {"Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src "
        "'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"}});

  const auto& [host, port] = config.listen;
  errno = 0;
  self->port_ = port == 0                         ? server.bind_to_any_port(host)
                : server.bind_to_port(host, port) ? port
                                                  : -1;
  if (self->port_ > 0) return self;
  return NeedsOperator(
      "api.listen: cannot listen on port ", port, " of ", host, ": ",
      errno != 0 ? std::generic_category().message(errno) : "the host is not known",
      "; choose another address, or port 0 for any free one");
}

void Server::Start(Handler handler) {
  // Before the body is read.
  server_->set_pre_routing_handler(
      [this](const httplib::Request& request, httplib::Response& response) {
        const std::optional<Response> refusal = has_had_last_answer
                                                    ? Response::Error(503, "connect again")
                                                    : Refuse(config_, HeadOf(request));
        if (refusal) Send(*refusal, response);
        return refusal ? httplib::Server::HandlerResponse::Handled
                       : httplib::Server::HandlerResponse::Unhandled;
      });
  const httplib::Server::Handler serve = [handler = std::move(handler)](
                                             const httplib::Request& from, httplib::Response& to) {
    deadline->Clear();
    Request request = HeadOf(from);
    request.body = from.body;
    Response response = handler(request);
    if (request.method != "GET" && !request.path.ends_with("/validate"))
      Log().Info("API: ", request.method, " ", request.path, " from ", from.remote_addr, ": ",
                 response.status);
    Send(std::move(response), to);
  };
  // The library's regular expressions take a frame of the stack for each byte.
  const std::string any = "/.{0,1000}";
  server_->Get(any, serve)
      .Post(any, serve)
      .Put(any, serve)
      .Patch(any, serve)
      .Delete(any, serve)
      .Options(any, serve);
  server_->set_error_handler(httplib::Server::HandlerWithResponse(Explain));
  thread_ = std::jthread([this] { server_->listen_after_bind(); });
  server_->wait_until_ready();
}

std::string Server::url() const {
  const std::string& host = config_.listen.host;
  return absl::StrCat(config_.tls.certificate.empty() ? "http://" : "https://",
                      host.contains(':') ? "[" + host + "]" : host, ":", port_);
}

}  // namespace oncesink::api
