#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "sinks/planned/batch_plan.h"
#include "sinks/planned/destination.h"

namespace oncesink::planned {

// The records of one request, by their places in the batch.
using Members = absl::InlinedVector<uint32_t, 2>;

// Decides which records of a batch make which request, and enters that in the plan. It does no I/O.
// One thread at a time uses it.
class RequestPlanner {
 public:
  RequestPlanner(const RequestFormat& format, std::string_view ledger_name, BatchPlan& plan)
      : format_(format),
        ledger_name_(ledger_name),
        plan_(plan),
        batch_(plan.batch()),
        verdicts_(plan.verdicts()) {}

  RequestKey KeyOf(const Members& members) const;
  // Requests that share a lane go one after another. A record with no lane waits for nothing.
  std::optional<size_t> LaneOf(const Route& route, size_t i) const;
  // Returns the route that a record would take, or null if it has none.
  const Route* LikelyRouteOf(size_t i) const;

  // These two are for a stored request. They fail if the config would now make another of it.
  absl::StatusOr<const Route*> RouteOf(const Members& members) const;
  absl::StatusOr<std::unique_ptr<Request>> Rebuild(const Route& route, const Members& members,
                                                   const RequestKey& key) const;

  // Puts each write that is in no request into one, or else rejects or ignores it.
  void PlanOpenWrites();
  // Replaces a request by its two halves.
  void Split(const Route& route, const Members& members);
  // Returns the requests that those two have made.
  const std::vector<RequestId>& new_requests() const { return new_requests_; }

 private:
  // The request that one partition's next record may still join.
  struct Group {
    const Route* route = nullptr;
    std::unique_ptr<Request> first;
    Members members;
    size_t bytes = 0;
    absl::flat_hash_set<std::optional<size_t>> barred_lanes;
  };

  absl::StatusOr<std::unique_ptr<Request>> Build(const Route& route, const Members& members,
                                                 const RequestKey& key) const;
  absl::Status Place(uint32_t i, Group& group);
  void Close(Group& group);
  void Plan(const Route& route, const Members& members);
  void Enter(const Members& members, const RequestKey& key, const Request& request);
  absl::Status Changed(const Members& members) const;

  const RequestFormat& format_;
  const std::string_view ledger_name_;
  BatchPlan& plan_;
  const Batch& batch_;
  Verdicts& verdicts_;
  std::vector<RequestId> new_requests_;
};

}  // namespace oncesink::planned
