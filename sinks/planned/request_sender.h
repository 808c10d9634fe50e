#pragma once

#include <map>
#include <queue>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "sinks/planned/request_queue.h"
#include "sinks/planned/throttle.h"

namespace oncesink::planned {

// Sends requests, and retries them until each is delivered or refused. It works in rounds that end
// for a commit, and its requests stay in flight from one to the next. One thread at a time uses it.
class RequestSender {
 public:
  RequestSender(Endpoint& endpoint, const Clock& clock);

  // What is known at the end of a round.
  struct Round {
    std::vector<RequestId> started;
    bool awaits_answers = false;
    // Why the oldest request has not got through, if that has lasted a while.
    absl::Status trouble;
  };

  // Runs one round. From `start_until` on, it only waits for what is in flight.
  absl::StatusOr<Round> Run(RequestQueue& queue, absl::Duration start_until);

 private:
  using Index = RequestQueue::Index;
  template <typename T>
  using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

  // The requests of one route that wait only for its limits.
  struct RouteState {
    const Route& route;
    Throttle& throttle;
    MinHeap<Index> ready;
  };

  // A request that has been started, and is not settled.
  struct Attempt {
    RouteState* route = nullptr;
    std::optional<Index> index;  // Its place in this round's queue.
    bool in_flight = false;
    absl::Duration started_at;
    int failures = 0;
    absl::Duration failing_since;
    absl::Duration retry_at;
    std::string problem;
  };

  void MakeReady(const RequestQueue& queue, Index index);
  void Resume(RequestQueue& queue);
  void Admit(RequestQueue& queue);
  absl::StatusOr<absl::Duration> StartDue(RequestQueue& queue, absl::Duration now);
  absl::Status Start(RequestQueue& queue, RouteState& route, absl::Duration now);
  bool OnAnswer(RequestQueue& queue, const Answer& answer, absl::Duration now);
  void OnItems(RequestQueue& queue, const Answer& answer, absl::Duration now);
  void ResumeFailedItems(const RequestQueue& queue, Index index);
  static void NoteFailure(Attempt& attempt, const Answer& answer, absl::Duration now);
  bool has_ready() const;
  absl::Status FindTrouble(const RequestQueue& queue, absl::Duration now) const;

  Endpoint& endpoint_;
  const Clock& clock_;
  // They are by host, and also by route for one that has its own limits.
  std::map<std::pair<std::string, const Route*>, Throttle> throttles_;
  std::vector<RouteState> routes_;
  absl::flat_hash_map<const Route*, size_t> place_of_route_;

  absl::flat_hash_map<RequestId, Attempt> attempts_;
  // The next request with one of these records takes over the failures of its last.
  absl::flat_hash_map<std::pair<Partition, Offset>, Attempt> failed_items_;
  int in_flight_ = 0;
  MinHeap<std::pair<absl::Duration, Index>> retries_;
  std::vector<RequestId> started_;
};

}  // namespace oncesink::planned
