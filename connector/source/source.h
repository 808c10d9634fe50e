// What a task needs from Kafka. Membership and reading are apart, because a task reads whole
// scopes and not the partitions that it is given, and because a full buffer then needs no pause.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/status.h"
#include "clients/kafka/topic.h"
#include "connector/source/stop_note.h"
#include "idempotency/ledger/position.h"
#include "record/record.h"

namespace oncesink {

// Questions to the brokers. Each blocks for a bounded time. It is thread-safe.
class Cluster {
 public:
  struct Members {
    int workers = 0;
    int others = 0;
  };

  virtual ~Cluster() = default;

  virtual absl::StatusOr<std::vector<std::string>> ListTopics() = 0;
  // Returns the topics in order, without those that do not exist.
  virtual absl::StatusOr<std::vector<Topic>> Describe(absl::Span<const std::string> topics) = 0;
  virtual absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition> partitions, Edge edge) = 0;
  // Leaves out the partitions that have no record so late.
  virtual absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition> partitions,
                                            absl::Time time) = 0;
  // Leaves out the partitions for which the group has committed nothing.
  virtual absl::StatusOr<Offsets> GroupOffsets(const std::string& group,
                                               absl::Span<const Partition> partitions) = 0;
  virtual absl::StatusOr<Members> CountMembers(const std::string& group) = 0;
  // Returns whether all members subscribe to the same topics. It is Unavailable while the group
  // rebalances.
  virtual absl::StatusOr<bool> MembersSubscribeAlike(const std::string& group) = 0;
};

// Membership of the consumer group. One thread at a time uses it.
class Group {
 public:
  virtual ~Group() = default;

  // Joins, or changes the topics. With none it leaves, and holds nothing from then on.
  virtual absl::Status Subscribe(absl::Span<const std::string> topics) = 0;
  // It must be called often. Returns all that the group gives us, whenever that has changed.
  virtual absl::StatusOr<std::optional<std::vector<Partition>>> Poll() = 0;
  // Returns whether the group deals all topics' partitions, in order, to its members in turn.
  virtual bool deals_in_turn() const = 0;
  // Commits offsets for lag tools to see, if it can. Nothing relies on them.
  virtual void Mirror(absl::Span<const Position> positions) = 0;
  // Does the same with a note, for `status` to see. With no positions, the offsets stay.
  virtual void LeaveNote(const StopNote& /*note*/, absl::Span<const Position> /*positions*/) {}
};

// Reads committed records. One thread at a time uses it.
class Reader {
 public:
  struct Event {
    enum class Kind { kNothing, kRecord, kCaughtUp };

    Kind kind = Kind::kNothing;
    uint32_t slot = 0;  // The partition's place in what Start was given.
    Record record;      // It lasts until the next call.
    NextOffset next{};  // With kCaughtUp: nothing is left before this.
    int32_t leader_epoch = kNoLeaderEpoch;
  };

  virtual ~Reader() = default;

  // Reads exactly these partitions from exactly there. With none it stops.
  virtual absl::Status Start(absl::Span<const Position> from) = 0;
  // It never blocks. A failure means that going on would leave a gap.
  virtual absl::Status Next(Event& event) = 0;
  // The caller calls this in place of Next while it has no room.
  virtual void Idle() = 0;
};

}  // namespace oncesink
