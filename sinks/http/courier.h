#pragma once

#include <map>
#include <queue>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "clients/http/authorizer.h"
#include "sinks/http/agenda.h"
#include "sinks/http/stamper.h"
#include "sinks/http/throttle.h"

namespace oncesink::http_sink {

// Sends requests, and retries them until each is delivered or refused. It works in rounds that end
// for a commit, and its requests stay in flight from one to the next. Used by one thread at a time.
class Courier {
 public:
  Courier(const Config& config, http::Transport& transport, const Clock& clock);

  // One round. From `start_until` on, it only waits for what is in flight.
  absl::Status Run(Agenda& agenda, absl::Duration start_until);

  bool is_busy() const { return in_flight_ > 0; }
  // Why the oldest request has not got through, if that has lasted a while.
  const absl::Status& trouble() const { return trouble_; }
  // The requests that the last round has started.
  const std::vector<http::Ticket>& started() const { return started_; }

  // Whether each host can be reached and each token be had. Sends no record.
  absl::Status Probe();

 private:
  template <typename T>
  using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

  // What serves one route.
  struct Line {
    const Route& route;
    Throttle& throttle;
    http::Authorizer& authorizer;
    Stamper stamper{route};
    MinHeap<Agenda::Id> ready;
  };

  // A request that has been started, and is not settled.
  struct Attempt {
    Line* line = nullptr;
    std::optional<Agenda::Id> errand;  // In this round.
    bool in_flight = false;
    int64_t auth_version = 0;
    absl::Duration started_at;
    int failures = 0;
    absl::Duration failing_since;
    absl::Duration retry_at;
    std::string problem;
  };

  Line& LineOf(const Agenda& agenda, Agenda::Id id) {
    return lines_[agenda.errands()[id].route - config_.routes.data()];
  }
  void Resume(Agenda& agenda);
  void Admit(Agenda& agenda);
  absl::StatusOr<absl::Duration> StartDue(Agenda& agenda, absl::Duration now);
  absl::Status Start(Agenda& agenda, Line& line, absl::Duration now);
  void RenewAuth(http::Authorizer& authorizer, absl::Duration now);
  bool OnResponse(Agenda& agenda, const http::Response& response, absl::Duration now);
  bool has_ready() const;
  absl::Status FindTrouble(const Agenda& agenda, absl::Duration now) const;

  const Config& config_;
  const Masks masks_ = config::MasksFor(config_.written, config_.exposure);  // For answers.
  http::Transport& transport_;
  const Clock& clock_;
  std::map<std::pair<std::string, const Route*>, Throttle> throttles_;
  std::map<const Route*, http::Authorizer> authorizers_;
  std::vector<Line> lines_;

  absl::flat_hash_map<http::Ticket, Attempt> attempts_;
  absl::flat_hash_map<http::Ticket, http::Authorizer*> token_requests_;
  uint64_t token_requests_made_ = 0;
  int in_flight_ = 0;
  MinHeap<std::pair<absl::Duration, Agenda::Id>> retries_;
  std::vector<http::Ticket> started_;
  absl::Status trouble_;
};

}  // namespace oncesink::http_sink
