#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sinks/planned/request_planner.h"

namespace oncesink::planned {

// Holds the requests of the stored plan, and knows which of them must wait for which. It lasts for
// one commit. One thread at a time uses it.
class RequestQueue {
 public:
  // An item's place. The items are in the order of their first records.
  using Index = uint32_t;

  // A planned request. With no route it is a record that may yet need one, and holds that place
  // in the order: a write that is not planned, or a copy of an ID that is not delivered.
  struct Item {
    Members members;
    const Route* route = nullptr;
    RequestKey key;
    int blockers = 0;  // It waits for so many items.
    absl::InlinedVector<Index, 2> followers;

    RequestId id() const { return RequestId{key.number()}; }
  };

  // Both must outlive the queue.
  static absl::StatusOr<RequestQueue> Of(BatchPlan& plan, RequestPlanner& planner);

  const std::vector<Item>& items() const { return items_; }
  // Returns the requests that have come to wait for nothing since the last call.
  std::vector<Index> TakeReady() { return std::exchange(ready_, {}); }
  // A request may not start if it lies past a record on which the connector is going to stop.
  bool MayStart(Index index) const {
    return items_[index].members.front() < plan_->verdicts().size();
  }

  absl::StatusOr<std::unique_ptr<Request>> RequestOf(Index index) const {
    const Item& item = items_[index];
    return planner_->Rebuild(*item.route, item.members, item.key);
  }
  // Names the request's records, for people.
  std::string PlaceOf(Index index) const;

  void OnDelivered(Index index);
  // A request with one record makes a dead letter. One with more is split, to find the bad one.
  void OnRefused(Index index, std::string_view reason);
  // What waits for a record that is to be sent again goes on waiting.
  void OnItems(Index index, absl::Span<const Answer::Item> outcomes);
  const Record& record(uint32_t i) const { return plan_->batch().record(i); }

 private:
  static constexpr Index kNone = ~Index{0};

  RequestQueue(BatchPlan& plan, RequestPlanner& planner) : plan_(&plan), planner_(&planner) {}

  void Gather(std::vector<Index>& item_of);
  absl::Status Link(absl::Span<const Index> item_of);
  void Follow(Index earlier, Index later);
  void Release(std::vector<Index> unblocked);
  void Finish(Index index);

  BatchPlan* plan_;
  RequestPlanner* planner_;
  std::vector<Item> items_;
  std::vector<Index> ready_;
};

}  // namespace oncesink::planned
