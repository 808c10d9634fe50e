#pragma once

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "sinks/batch.h"
#include "sinks/http/composer.h"

namespace oncesink::http_sink {

// The records of one request, by their places in the batch.
using Members = absl::InlinedVector<uint32_t, 2>;

// A batch, seen as requests. Used by one thread at a time.
class Draft {
 public:
  Draft(const Composer& composer, std::string_view ledger_name, const Lease& lease, Batch& batch)
      : composer_(composer),
        ledger_name_(ledger_name),
        lease_(lease),
        batch_(batch),
        plan_(batch.plan()) {}

  RequestKey KeyOf(const Members& members) const;
  // Requests that share a lane go one after another.
  std::optional<size_t> LaneOf(const Route& route, size_t i) const;
  // Of a planned request. Fails if it is no longer what the plan holds.
  absl::StatusOr<const Route*> RouteOf(const Members& members) const;
  absl::StatusOr<Message> Recompose(const Route& route, const Members& members,
                                    const RequestKey& key) const;

  // Puts each write that is in no request into one, or else rejects or ignores it.
  void PlanOpenWrites();
  // Replaces a request by its two halves.
  void Split(const Route& route, const Members& members);
  // The keys of the requests that those two have made.
  const std::vector<RequestKey>& new_keys() const { return new_keys_; }

  // How many records at the start of the batch need no more sending.
  size_t settled() const;

  const Composer& composer() const { return composer_; }
  Batch& batch() const { return batch_; }
  PlanEntry& entry(size_t i) const { return plan_[i]; }

 private:
  struct Group {
    const Route* route = nullptr;
    Message first;
    Members members;
    size_t bytes = 0;
    absl::flat_hash_set<std::optional<size_t>> barred_lanes;
  };

  absl::StatusOr<Message> Compose(const Route& route, const Members& members,
                                  const RequestKey& key) const;
  bool AwaitsEarlierCopy(size_t i) const;
  bool MayYetBeWritten(size_t i) const;
  absl::Status Place(uint32_t i, Group& group);
  void Close(Group& group);
  void Plan(const Route& route, const Members& members);
  void Enter(const Members& members, const RequestKey& key, const Message& message);
  absl::Status Changed(const Members& members) const;

  const Composer& composer_;
  const std::string_view ledger_name_;
  const Lease& lease_;
  Batch& batch_;
  const absl::Span<PlanEntry> plan_;
  std::vector<RequestKey> new_keys_;
};

}  // namespace oncesink::http_sink
