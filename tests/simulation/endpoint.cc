#include "tests/simulation/endpoint.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "sinks/http/http.h"

namespace oncesink::simulation {
namespace {

class LedgerOnly final : public StandaloneLedger {
 public:
  explicit LedgerOnly(std::unique_ptr<Sink> sink) : sink_(std::move(sink)) {}

  Ledger& ledger() override { return sink_->ledger(); }
  absl::Status CheckAccess(bool /*thorough*/) override { return absl::OkStatus(); }
  void Interrupt() override {}

 private:
  const std::unique_ptr<Sink> sink_;
};

}  // namespace

class Endpoint::Network final : public http::Transport {
 public:
  Network(Endpoint& endpoint, Process& process)
      : endpoint_(endpoint), fate_(endpoint.fate_), process_(process) {}

  void Start(http::Ticket ticket, http::Request request) override {
    process_.may_be_stopped();
    if (process_.is_dead) return;
    const int status =
        fate_.Strikes(12) ? 503 : endpoint_.Receive(request.headers.back(), *request.body);
    const absl::Duration latency =
        fate_.UpTo(fate_.Strikes(25) ? absl::Seconds(3) : absl::Milliseconds(20));
    due_.emplace(fate_.now + latency, http::Response{ticket, fate_.Strikes(12) ? 0 : status});
  }

  void Cancel(http::Ticket ticket) override {
    std::erase_if(due_, [&](const auto& entry) { return entry.second.ticket == ticket; });
  }

  absl::StatusOr<std::vector<http::Response>> Wait(absl::Duration timeout) override {
    process_.may_be_stopped();
    if (process_.is_dead) return Unavailable("killed");
    const absl::Duration next = due_.empty() ? absl::InfiniteDuration() : due_.begin()->first;
    fate_.now = std::max(fate_.now, std::min(next, fate_.now + timeout));
    std::vector<http::Response> ended;
    while (!due_.empty() && due_.begin()->first <= fate_.now)
      ended.push_back(std::move(due_.extract(due_.begin()).mapped()));
    return ended;
  }

  void Interrupt() override {}

 private:
  Endpoint& endpoint_;
  Fate& fate_;
  Process& process_;
  std::multimap<absl::Duration, http::Response> due_;
};

int Endpoint::Receive(const std::string& key, const std::string& body) {
  const auto [seen, is_new] =
      seen_.try_emplace(key, body, database_.refuses && body.contains('-') ? 400 : 200);
  fate_.Tell(is_new ? "received " : "received again ", absl::StrReplaceAll(body, {{"\n", "; "}}),
             ": ", seen->second.status);
  if (seen->second.body != body) keys_with_two_bodies.push_back(key);
  if (!is_new || seen->second.status != 200) return seen->second.status;
  for (const std::string_view line : absl::StrSplit(body, '\n', absl::SkipEmpty()))
    effects.push_back({ParsePlace(line.substr(0, line.find(' '))), fate_.now});
  return 200;
}

// Parsing a config takes longer than a whole run, so all runs share the results.
SinkConfig Endpoint::SinkFor(Process& process, const std::string& keys) {
  static std::optional<http_sink::Io> next_io;
  static const SinkType type =
      http_sink::TypeWith([](const SinkContext&) { return *std::move(next_io); });
  static std::map<std::string, SinkConfig> parsed;
  if (!parsed.contains(keys)) {
    const std::string json = absl::StrCat(
        R"({"type": "http", "url": "http://simulated", "body_format": "text", "body": "{{value.place}} {{value.n}}", )",
        keys, "}");
    config::Problems problems;
    parsed[keys] = type.config.parse({config::ParseJson(json).value(), "sink", problems}).value();
  }
  SinkConfig config = parsed[keys];
  config.make = [this, &process, make = config.make](const SinkContext& context) {
    next_io.emplace(std::make_unique<LedgerOnly>(database_.SinkFor(process).make(context)),
                    std::make_unique<Network>(*this, process), process);
    return make(context);
  };
  return config;
}

}  // namespace oncesink::simulation
