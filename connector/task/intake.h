#pragma once

#include <algorithm>
#include <vector>

#include "base/arena.h"
#include "base/clock.h"
#include "connector/config.h"
#include "connector/source/source.h"
#include "connector/task/unfinished_gatherer.h"
#include "idempotency/message_id.h"
#include "record/decoder.h"
#include "sinks/batch.h"

namespace oncesink {

// Records that wait for a commit.
struct Pending {
  absl::Span<const Arrival> arrivals;
  absl::Span<const Skip> skips;
};

// Reads, decodes, filters and identifies records. It fills one buffer while the other is being
// committed, and stops reading when both are full. One thread at a time uses it.
class Intake {
 public:
  Intake(const ConnectorConfig& config, Reader& reader, SchemaSource* schemas, const Clock& clock);

  enum class Reach { kEverything, kOnlyUnfinished };

  // Drops what is buffered, and reads from there. With no positions it stops.
  void Start(absl::Span<const Position> from, Reach reach = Reach::kEverything);

  // Reads a few records. Returns whether there were any.
  bool Fill();
  bool IsFull() const;
  // Returns why reading has ended. What came before it is still pending.
  const absl::Status& failure() const { return failure_; }

  // Returns why reading pauses, if it does: a schema is awaited. It has a text once asking has
  // failed.
  const absl::Status& pause() const { return pause_; }

  bool empty() const { return gatherer_ || (sealed_.empty() && filling_.empty()); }
  // Returns whether the last word on every partition was that nothing more is readable.
  bool is_caught_up() const { return !std::ranges::contains(caught_up_, false); }
  // Returns whether every partition has been read up to its end here, or as far as it is readable.
  bool HasRead(const Offsets& ends) const;
  // Returns how long until Peek should be called: none if a batch is ready, forever if nothing is
  // pending.
  absl::Duration TimeUntilDue() const;
  // Returns the timestamp of the next record to commit, if one is buffered and has one.
  std::optional<absl::Time> oldest_timestamp() const;

  // Returns the oldest pending records, which another thread may read until Release or Start.
  Pending Peek(size_t max_records);
  // Lets newer records join those that a commit has left, as far as there is room.
  void TopUp();
  // Drops the first `count` records of the last Peek, and with `whole` its skips too.
  void Release(size_t count, bool whole);

 private:
  struct Buffer {
    Arena arena;
    std::vector<Arrival> arrivals;
    std::vector<Skip> skips;
    size_t released = 0;
    int peeks = 0;
    absl::Duration first_at;

    bool empty() const { return arrivals.empty() && skips.empty(); }
    void Add(const Skip& skip);
    void Clear();
  };

  absl::Status Accept(const Reader::Event& event);
  absl::Status AcceptUnfinished(const Reader::Event& event);
  void Add(const Record& read, uint32_t slot, Buffer& buffer);
  void Examine(Arrival& arrival, Arena& arena);
  absl::Duration TimeUntilFilled() const;
  void MergeByTime();

  const ConnectorConfig& config_;
  Reader& reader_;
  const Clock& clock_;
  Decoder decoder_;
  MessageId message_id_;
  MessageId subject_;
  Buffer filling_;
  Buffer sealed_;
  std::vector<Partition> partitions_;  // These three by slot.
  std::vector<NextOffset> next_;
  std::vector<bool> caught_up_;
  Reach reach_ = Reach::kEverything;
  std::optional<UnfinishedGatherer> gatherer_;  // It is set until it is complete.
  Reader::Event event_;                         // The last one, which waits during a pause.
  absl::Status pause_;
  absl::Status failure_;
};

}  // namespace oncesink
