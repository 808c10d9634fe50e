#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "base/clock.h"
#include "connector/config.h"
#include "connector/source/source.h"
#include "connector/task/lane_buffers.h"
#include "connector/task/unfinished_gatherer.h"
#include "idempotency/message_id.h"
#include "record/decoder.h"
#include "record/transform/transformer.h"
#include "sinks/batch.h"

namespace oncesink {

// Reads, decodes, filters, identifies and transforms records. Each partition's go to the buffers of
// one lane, and reading stops when the next record's lane is full. One thread at a time uses it.
class Intake {
 public:
  Intake(const ConnectorConfig& config, Reader& reader, SchemaSource* schemas, const Clock& clock,
         size_t lanes = 1);

  enum class Reach { kEverything, kOnlyUnfinished };

  // Drops what is buffered, and reads from there. With no positions it stops.
  void Start(absl::Span<const Position> from, Reach reach = Reach::kEverything);

  // Until the next Start, the records at these offsets have these IDs, whatever they hold.
  void ImposeIds(std::map<Offset, Fingerprint> ids) { imposed_ids_ = std::move(ids); }

  // From the next Start on, partitions are dealt out to only so many lanes.
  void set_lanes_in_use(size_t count) { lanes_in_use_ = count; }
  size_t lanes_in_use() const { return lanes_in_use_; }

  // Reads a few records. Returns whether there were any.
  bool Fill();
  bool IsFull() const;
  // Returns why reading has ended. What came before it is still pending.
  const absl::Status& failure() const { return failure_; }

  // Returns why reading pauses, if it does: a schema is awaited. It has a text once asking has
  // failed.
  const absl::Status& pause() const { return pause_; }

  bool empty() const { return gatherer_ || std::ranges::all_of(lanes_, &LaneBuffers::empty); }
  // Returns whether the last word on every partition was that nothing more is readable.
  bool is_caught_up() const { return !std::ranges::contains(caught_up_, false); }
  // Returns whether every partition has been read up to its end here, or as far as it is readable.
  bool HasRead(const Offsets& ends) const;
  // Returns the timestamp of the next record to commit, if one is buffered and has one.
  std::optional<absl::Time> oldest_timestamp() const;

  // The records that they give may be read by another thread until they are released, or until
  // Start.
  LaneBuffers& lane(size_t index) { return lanes_[index]; }
  const LaneBuffers& lane(size_t index) const { return lanes_[index]; }
  // Lets newer records join those that a commit has left in the first lane, as far as there is
  // room.
  void TopUp();

 private:
  using Buffer = LaneBuffers::Buffer;

  void AssignLanes(absl::Span<const Position> from);
  LaneBuffers& LaneOf(uint32_t slot) { return lanes_[lane_of_slot_[slot]]; }
  absl::Status Accept(const Reader::Event& event);
  absl::Status AcceptUnfinished(const Reader::Event& event);
  void Add(const Record& read, uint32_t slot, Buffer& buffer);
  void Examine(Arrival& arrival, Arena& arena);
  void Shape(Arrival& arrival, Arena& arena);

  const ConnectorConfig& config_;
  Reader& reader_;
  const Clock& clock_;
  Decoder decoder_;
  transform::Transformer transformer_;
  MessageId message_id_;
  MessageId subject_;
  std::vector<LaneBuffers> lanes_;
  size_t lanes_in_use_;
  std::vector<Partition> partitions_;  // These four are by slot.
  std::vector<uint32_t> lane_of_slot_;
  std::vector<NextOffset> next_;
  std::vector<bool> caught_up_;
  std::map<Offset, Fingerprint> imposed_ids_;
  Reach reach_ = Reach::kEverything;
  std::optional<UnfinishedGatherer> gatherer_;  // It is set until it is complete.
  Reader::Event event_;                         // The last one, which waits during a pause.
  bool awaits_room_ = false;                    // It waits because its lane is full.
  absl::Status pause_;
  absl::Status failure_;
};

}  // namespace oncesink
