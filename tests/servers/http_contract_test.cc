#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "absl/strings/substitute.h"
#include "clients/postgres/connection.h"
#include "re2/re2.h"
#include "sinks/http/http.h"
#include "tests/servers/scratch_topics.h"

namespace oncesink {
namespace {

// A real endpoint on loopback, which honours keys and refuses a negative "n".
class Receiver {
 public:
  Receiver() {
    socklen_t size = sizeof address_;
    auto* address = reinterpret_cast<sockaddr*>(&address_);
    CHECK(bind(listener_, address, size) == 0 && listen(listener_, 64) == 0 &&
          getsockname(listener_, address, &size) == 0);
    acceptor_ = std::jthread([this] {
      for (int client = 0; (client = accept(listener_, nullptr, nullptr)) >= 0; close(client))
        Serve(client);
    });
  }
  ~Receiver() {
    shutdown(listener_, SHUT_RDWR);
    acceptor_.join();
    close(listener_);
  }

  std::string url() const { return absl::StrCat("http://127.0.0.1:", ntohs(address_.sin_port)); }
  std::vector<std::string> ids() {
    const absl::MutexLock lock(mutex_);
    return ids_;
  }

 private:
  void Serve(int client) {
    static const RE2 whole(R"re((?s)Idempotency-Key: (\S+).*\{"id": "(\w+)", "n": (-?)\d+\})re");
    std::string request;
    std::string key;
    std::string id;
    std::string minus;
    for (std::array<char, 4096> buffer{}; !RE2::PartialMatch(request, whole, &key, &id, &minus);) {
      const ssize_t size = read(client, buffer.data(), buffer.size());
      if (size <= 0) return;
      request.append(buffer.data(), size);
    }
    const absl::MutexLock lock(mutex_);
    if (minus.empty() && keys_.insert(key).second) ids_.push_back(id);
    const std::string answer =
        absl::StrCat("HTTP/1.1 ", minus.empty() ? 200 : 400, " X\r\nConnection: close\r\n\r\n");
    send(client, answer.data(), answer.size(), MSG_NOSIGNAL);
  }

  const int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address_ = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  absl::Mutex mutex_;
  std::set<std::string> keys_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> ids_ ABSL_GUARDED_BY(mutex_);
  std::jthread acceptor_;
};

class HttpRig final : public SinkRig {
 public:
  explicit HttpRig(bool ledger_in_postgres) {
    if (ledger_in_postgres) url_ = {ServiceAddress("POSTGRES_URL")};
  }
  ~HttpRig() override {
    if (url_)
      CHECK_OK(postgres::Connection({*url_}).RunScript(
          absl::StrCat("DROP SCHEMA IF EXISTS ", topics_.prefix(), " CASCADE")));
  }

  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    const std::string json = absl::Substitute(
        R"({"type": "http", "url": "$0", "order": "partition", "proxy": "none"})", receiver_.url());
    return ParseSinkConfig(http_sink::Type(), json)
        .make({.ledger = {.name = ledger_name, .prefix = topics_.prefix(), .url = url_},
               .log = Log(),
               .kafka = topics_.properties()});
  }

  std::vector<std::string> Stored() override { return receiver_.ids(); }
  std::string RefusedNumber() const override { return "-1"; }

 private:
  ScratchTopics topics_;
  std::optional<config::Deferred> url_;
  Receiver receiver_;
};

INSTANTIATE_TEST_SUITE_P(HttpOnKafka, SinkContract,
                         testing::Values([] { return std::make_unique<HttpRig>(false); }));
INSTANTIATE_TEST_SUITE_P(HttpOnPostgres, SinkContract,
                         testing::Values([] { return std::make_unique<HttpRig>(true); }));

}  // namespace
}  // namespace oncesink
