#include "clients/http/transport.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/owned.h"
#include "base/secrets.h"
#include "base/text.h"
#include "clients/libraries.h"
#include "curl/curl.h"

namespace oncesink::http {
namespace {

// libcurl's options take this type, and no other integer.
using Long = long;  // NOLINT(google-runtime-int)

constexpr size_t kShownBytes = 300;
// Reading a body to its end keeps the connection, which is worth only so much.
constexpr size_t kMostDiscardedBytes = 1 << 20;
constexpr Long kMostIdleConnections = 4096;

// A libcurl handle that serves one request after another, all with the same settings.
class Transfer {
 public:
  explicit Transfer(const Settings& settings) : easy_(curl_easy_init()) {
    CHECK(easy_ != nullptr);
    Set(CURLOPT_PRIVATE, this);
    Set(CURLOPT_NOSIGNAL, Long{1});
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    Set(CURLOPT_PATH_AS_IS, Long{1});
    Set(CURLOPT_USERAGENT, "oncesink");
    Set(CURLOPT_TCP_KEEPALIVE, Long{1});
    Set(CURLOPT_ERRORBUFFER, error_.data());
    Set(CURLOPT_WRITEFUNCTION, &Transfer::Receive);
    Set(CURLOPT_WRITEDATA, this);
    Set(CURLOPT_PREREQFUNCTION, &Transfer::BeforeSending);
    Set(CURLOPT_PREREQDATA, this);
    Set(CURLOPT_CONNECTTIMEOUT_MS, Long{absl::ToInt64Milliseconds(settings.timeout)});
    Set(CURLOPT_LOW_SPEED_TIME, Long{absl::ToInt64Seconds(settings.timeout) + 1});
    constexpr std::array<Long, 3> kVersions = {CURL_HTTP_VERSION_2TLS, CURL_HTTP_VERSION_1_1,
                                               CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE};
    Set(CURLOPT_HTTP_VERSION, kVersions.at(std::to_underlying(settings.version)));
    if (settings.proxy) {
      Set(CURLOPT_PROXY, settings.proxy->c_str());
      Set(CURLOPT_NOPROXY, "");
    }
    Set(CURLOPT_SSL_VERIFYPEER, Long{settings.verifies_tls ? 1 : 0});
    Set(CURLOPT_SSL_VERIFYHOST, Long{settings.verifies_tls ? 2 : 0});
    const TlsFiles& tls = settings.tls;
    if (!tls.ca.empty()) {
      Set(CURLOPT_CAINFO, tls.ca.c_str());
      Set(CURLOPT_CAPATH, nullptr);
    } else {
      TrustSystem(CURLOPT_CAINFO, CURLOPT_CAPATH);
    }
    TrustSystem(CURLOPT_PROXY_CAINFO, CURLOPT_PROXY_CAPATH);
    if (!tls.certificate.empty()) Set(CURLOPT_SSLCERT, tls.certificate.c_str());
    if (!tls.key.empty()) Set(CURLOPT_SSLKEY, tls.key.c_str());
    // Or OpenSSL would ask the terminal for one.
    Set(CURLOPT_KEYPASSWD, "");
  }

  void Prepare(Ticket ticket, Request request) {
    if (request.url != request_.url) SetUrl(request);
    request_ = std::move(request);
    response_ = {ticket};
    received_ = 0;
    sendings_ = 0;
    error_[0] = '\0';
    const bool streams = request_.receive != nullptr;
    Set(CURLOPT_TIMEOUT_MS, Long{streams ? 0 : absl::ToInt64Milliseconds(settings()->timeout)});
    Set(CURLOPT_LOW_SPEED_LIMIT, Long{streams ? 1 : 0});
    // Waiting for "100 Continue" costs a round trip, or a second.
    headers_.reset(curl_slist_append(nullptr, "Expect:"));
    for (const std::string& header : request_.headers)
      curl_slist_append(headers_.get(), header.c_str());
    Set(CURLOPT_HTTPHEADER, headers_.get());

    Set(CURLOPT_CONNECT_ONLY, Long{request_.method.empty() ? 1 : 0});
    if (request_.body) request_.lent_body = *request_.body;
    if (request_.lent_body) {
      Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.lent_body->size()));
      Set(CURLOPT_POSTFIELDS, request_.lent_body->data());
    } else {
      Set(CURLOPT_HTTPGET, Long{1});
    }
    Set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
  }

  // A status counts even if its body was cut short.
  Response Finish(CURLcode code) {
    Long status = 0;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(easy(), CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy(), CURLINFO_RETRY_AFTER, &retry_after);
    response_.status = status >= 200 ? static_cast<int>(status) : 0;
    response_.retry_after = absl::Seconds(std::max<curl_off_t>(retry_after, 0));
    if (code != CURLE_OK)
      response_.error = error_[0] != '\0' ? error_.data() : curl_easy_strerror(code);
    if (code == CURLE_ABORTED_BY_CALLBACK) response_.error = "the connection was lost";
    if (curl_header* header = nullptr; !request_.wanted_header.empty() &&
                                       curl_easy_header(easy(), request_.wanted_header.c_str(), 0,
                                                        CURLH_HEADER, -1, &header) == CURLHE_OK)
      response_.wanted_header = header->value;
    request_.body.reset();
    return std::move(response_);
  }

  CURL* easy() const { return easy_.get(); }
  const Settings* settings() const { return request_.settings; }

 private:
  // libcurl's own choice is the bundle of the environment that it was built in.
  void TrustSystem(CURLoption file, CURLoption folder) {
    static const std::string kFile = SystemCaFile();
    static const std::string kFolder = SystemCaFolder();
    if (!kFile.empty()) Set(file, kFile.c_str());
    Set(folder, kFolder.empty() ? nullptr : kFolder.c_str());
  }

  template <typename T>
  void Set(CURLoption option, T value) {
    curl_easy_setopt(easy(), option, value);
  }

  void SetUrl(const Request& request) {
    Set(CURLOPT_URL, request.url.c_str());
    // Waits to learn whether a new connection can carry several requests, where it might.
    const bool may_multiplex = absl::StartsWithIgnoreCase(request.url, "https") ||
                               request.settings->version == Version::kHttp2;
    Set(CURLOPT_PIPEWAIT, Long{may_multiplex ? 1 : 0});
  }

  static int BeforeSending(void* opaque, char* /*to*/, char* /*from*/, int /*to_port*/,
                           int /*from_port*/) {
    Transfer& self = *static_cast<Transfer*>(opaque);
    return ++self.sendings_ > 1 && self.request_.is_sent_at_most_once ? CURL_PREREQFUNC_ABORT
                                                                      : CURL_PREREQFUNC_OK;
  }

  static size_t Receive(char* data, size_t /*one*/, size_t size, void* opaque) {
    Transfer& self = *static_cast<Transfer*>(opaque);
    if (self.request_.receive != nullptr) {
      Long status = 0;
      curl_easy_getinfo(self.easy(), CURLINFO_RESPONSE_CODE, &status);
      if (status == 200) return self.request_.receive({data, size}) ? size : CURL_WRITEFUNC_ERROR;
    }
    self.response_.body.append(
        data, std::min(size, self.request_.keep_bytes - self.response_.body.size()));
    self.received_ += size;
    return self.received_ > self.request_.keep_bytes + kMostDiscardedBytes ? CURL_WRITEFUNC_ERROR
                                                                           : size;
  }

  std::array<char, CURL_ERROR_SIZE> error_{};
  Request request_;
  Response response_;
  size_t received_ = 0;
  int sendings_ = 0;
  Owned<curl_slist, curl_slist_free_all> headers_;
  Owned<CURL, curl_easy_cleanup> easy_;
};

CURLM* NewMulti() {
  static const CURLcode ready = curl_global_init(CURL_GLOBAL_DEFAULT);
  CHECK_EQ(ready, CURLE_OK);
  CURLM* multi = curl_multi_init();
  curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, kMostIdleConnections);
  return multi;
}

class CurlTransport final : public Transport {
 public:
  ~CurlTransport() override {
    for (const auto& [ticket, transfer] : busy_)
      curl_multi_remove_handle(multi_.get(), transfer->easy());
  }

  void Start(Ticket ticket, Request request) override {
    std::vector<std::unique_ptr<Transfer>>& idle = idle_[request.settings];
    if (idle.empty()) idle.push_back(std::make_unique<Transfer>(*request.settings));
    const auto [entry, is_new] = busy_.emplace(ticket, std::move(idle.back()));
    CHECK(is_new);
    idle.pop_back();
    entry->second->Prepare(ticket, std::move(request));
    CHECK_EQ(curl_multi_add_handle(multi_.get(), entry->second->easy()), CURLM_OK);
  }

  void Cancel(Ticket ticket) override {
    auto entry = busy_.extract(ticket);
    if (!entry) return;
    curl_multi_remove_handle(multi_.get(), entry.mapped()->easy());
    idle_[entry.mapped()->settings()].push_back(std::move(entry.mapped()));
  }

  absl::StatusOr<std::vector<Response>> Wait(absl::Duration timeout) override {
    std::vector<Response> ended;
    for (const absl::Time deadline = absl::Now() + timeout; !interrupted_;) {
      int running = 0;
      RETURN_IF_ERROR(StatusOf(curl_multi_perform(multi_.get(), &running)));
      Collect(ended);
      const absl::Duration left = std::min(deadline - absl::Now(), timeout);
      if (!ended.empty() || left <= absl::ZeroDuration()) return ended;
      const auto left_ms =
          static_cast<int>(absl::ToInt64Milliseconds(absl::Ceil(left, absl::Milliseconds(1))));
      RETURN_IF_ERROR(StatusOf(curl_multi_poll(multi_.get(), nullptr, 0, left_ms, nullptr)));
    }
    return Unavailable("stopped waiting for requests in flight");
  }

  void Interrupt() override {
    interrupted_ = true;
    curl_multi_wakeup(multi_.get());
  }

 private:
  static absl::Status StatusOf(CURLMcode code) {
    return code == CURLM_OK ? absl::OkStatus()
                            : Unavailable("libcurl: ", curl_multi_strerror(code));
  }

  void Collect(std::vector<Response>& ended) {
    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left)) {
      Transfer* transfer = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
      ended.push_back(transfer->Finish(message->data.result));
      Cancel(ended.back().ticket);
    }
  }

  const Owned<CURLM, curl_multi_cleanup> multi_{NewMulti()};
  absl::flat_hash_map<Ticket, std::unique_ptr<Transfer>> busy_;
  std::map<const Settings*, std::vector<std::unique_ptr<Transfer>>> idle_;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace

std::string Response::Describe(const Masks& also) const {
  if (status == 0) return absl::StrCat("no answer: ", error);
  const std::string text =
      Printable(also.Apply(Redact(absl::StripAsciiWhitespace(body))), kShownBytes);
  return absl::StrCat("HTTP ", status,
                      status / 100 == 3 ? ", a redirect, which is never followed" : "",
                      text.empty() ? "" : ": ", text);
}

std::unique_ptr<Transport> MakeCurlTransport() { return std::make_unique<CurlTransport>(); }

absl::StatusOr<Response> Exchange(Transport& transport, Request request) {
  transport.Start({}, std::move(request));
  // The request's own timeout ends this.
  while (true) {
    absl::StatusOr<std::vector<Response>> ended = transport.Wait(absl::Seconds(1));
    if (!ended.ok()) transport.Cancel({});
    RETURN_IF_ERROR(ended.status());
    if (!ended->empty()) return std::move(ended->front());
  }
}

}  // namespace oncesink::http
