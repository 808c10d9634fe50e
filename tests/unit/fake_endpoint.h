// An endpoint behind a fake transport. Waiting for it moves the fake clock.
#pragma once

#include <functional>
#include <map>

#include "absl/strings/strip.h"
#include "sinks/http/http.h"
#include "tests/unit/fake_kafka.h"
#include "tests/unit/memory_sink.h"

namespace oncesink {

struct FakeEndpoint {
  struct Call {
    std::string key;
    std::string body;
    absl::Duration at;
    size_t others_in_flight = 0;
  };
  struct Answer {
    int status = 200;
    absl::Duration latency = absl::Milliseconds(10);
    absl::Duration retry_after;
  };

  std::function<Answer(const Call&)> answer = [](const Call&) { return Answer(); };
  std::function<absl::Status()> during_wait = [] { return absl::OkStatus(); };
  std::vector<Call> calls;
};

class FakeTransport final : public http::Transport {
 public:
  FakeTransport(FakeEndpoint& endpoint, FakeClock& clock) : endpoint_(endpoint), clock_(clock) {}

  void Start(http::Ticket ticket, http::Request request) override {
    const std::string key(absl::StripPrefix(request.headers.back(), "Idempotency-Key: "));
    const FakeEndpoint::Answer answer = endpoint_.answer(
        endpoint_.calls.emplace_back(key, request.body.value_or(""), clock_.elapsed, due_.size()));
    due_.emplace(clock_.elapsed + answer.latency,
                 http::Response{
                     .ticket = ticket, .status = answer.status, .retry_after = answer.retry_after});
  }

  void Cancel(http::Ticket ticket) override {
    std::erase_if(due_, [&](const auto& entry) { return entry.second.ticket == ticket; });
  }

  absl::StatusOr<std::vector<http::Response>> Wait(absl::Duration timeout) override {
    RETURN_IF_ERROR(endpoint_.during_wait());
    const absl::Duration next = due_.empty() ? absl::InfiniteDuration() : due_.begin()->first;
    clock_.elapsed =
        std::clamp(next, clock_.elapsed, clock_.elapsed + std::max(timeout, absl::ZeroDuration()));
    std::vector<http::Response> ended;
    while (!due_.empty() && due_.begin()->first <= clock_.elapsed)
      ended.push_back(std::move(due_.extract(due_.begin()).mapped()));
    return ended;
  }

  void Interrupt() override {}

 private:
  FakeEndpoint& endpoint_;
  FakeClock& clock_;
  std::multimap<absl::Duration, http::Response> due_;
};

class MemoryStandaloneLedger final : public StandaloneLedger {
 public:
  explicit MemoryStandaloneLedger(MemoryStore& store) : sink_(store, "orders") {}

  Ledger& ledger() override { return sink_.ledger(); }
  absl::Status CheckAccess(bool) override { return absl::OkStatus(); }
  void Interrupt() override {}

 private:
  MemorySink sink_;
};

}  // namespace oncesink
