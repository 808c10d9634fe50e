#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "clients/http/transport.h"
#include "sinks/http/draft.h"

namespace oncesink::http_sink {

// The requests of the stored plan, and which of them must wait for which. It lasts for one commit.
// Used by one thread at a time.
class Agenda {
 public:
  // An errand's number. They are in the order of their first records.
  using Id = uint32_t;

  // A planned request. With no route it is a record that may yet need one, and holds that place
  // in the order: a write that is not planned, or a copy of an ID that is not delivered.
  struct Errand {
    Members members;
    const Route* route = nullptr;
    RequestKey key;
    int blockers = 0;
    absl::InlinedVector<Id, 2> followers;

    http::Ticket ticket() const { return http::Ticket{key.number()}; }
  };

  static absl::StatusOr<Agenda> Of(Draft& draft);

  const std::vector<Errand>& errands() const { return errands_; }
  // The requests that have come to wait for nothing since the last call.
  std::vector<Id> TakeReady() { return std::exchange(ready_, {}); }
  // False for what lies past a record on which the connector is going to stop.
  bool MayStart(Id id) const { return errands_[id].members.front() < draft_->batch().size(); }

  absl::StatusOr<Message> MessageOf(Id id) const {
    return draft_->Recompose(*errands_[id].route, errands_[id].members, errands_[id].key);
  }
  std::string PlaceOf(Id id) const;

  void OnDelivered(Id id);
  void OnRefused(Id id, std::string_view reason);

 private:
  static constexpr Id kNone = ~Id{0};

  explicit Agenda(Draft& draft) : draft_(&draft) {}

  void Gather(std::vector<Id>& errand_of);
  absl::Status Link(absl::Span<const Id> errand_of);
  void Follow(Id earlier, Id later);
  void Release(std::vector<Id> unblocked);
  void Finish(Id id);

  Draft* draft_;
  std::vector<Errand> errands_;
  std::vector<Id> ready_;
};

}  // namespace oncesink::http_sink
