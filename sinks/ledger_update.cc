#include "sinks/ledger_update.h"

#include <algorithm>

#include "absl/log/check.h"
#include "base/log.h"

namespace oncesink {

// Adds up a batch's records, partition by partition.
class UpdateBuilder {
 public:
  UpdateBuilder(const Batch& batch, const Verdicts& verdicts, absl::Span<const Position> edited)
      : batch_(batch),
        verdicts_(verdicts),
        moved_(batch.lease.positions.size()),
        deliveries_(moved_.size()) {
    for (size_t slot = 0; slot < edited.size(); ++slot) {
      if (edited[slot] != batch.lease.positions[slot]) moved_[slot] = edited[slot];
    }
  }

  LedgerUpdate Build() && {
    for (size_t i = 0; i < verdicts_.size(); ++i) AddRecord(i);
    if (verdicts_.is_whole()) {
      for (const Skip& skip : batch_.skips) Advance(skip.slot, skip.next, skip.leader_epoch);
    }
    for (uint32_t slot = 0; slot < moved_.size(); ++slot) {
      if (!deliveries_[slot].empty()) update_.new_chunks.push_back(ChunkOf(slot));
      if (moved_[slot])
        update_.moves.push_back({batch_.lease.positions[slot].next, *std::move(moved_[slot])});
    }
    return std::move(update_);
  }

 private:
  Position& Advance(uint32_t slot, NextOffset next, int32_t leader_epoch) {
    if (!moved_[slot]) moved_[slot] = batch_.lease.positions[slot];
    Position& position = *moved_[slot];
    if (next > position.next) {
      position.next = next;
      position.leader_epoch = leader_epoch;
    }
    return position;
  }

  void AddRecord(size_t i) {
    const Arrival& arrival = batch_.arrivals[i];
    const Record& record = arrival.record;
    Position& position = Advance(arrival.slot, After(record.offset), record.leader_epoch);
    CHECK(position.next == After(record.offset)) << "out of order: " << record.place();
    AdvanceTime(position.time_ms, record, verdicts_.now_ms());
    if (arrival.id && SpendsId(verdicts_[i]))
      deliveries_[arrival.slot].push_back({*arrival.id, verdicts_.time_ms(i), record.offset});
    switch (verdicts_[i]) {
      case Verdict::kWrite:
        ++position.counts.written;
        break;
      case Verdict::kDuplicate:
        ++position.counts.duplicates;
        break;
      case Verdict::kFiltered:
      case Verdict::kReplaced:
        ++position.counts.filtered;
        break;
      case Verdict::kRejected:
        ++position.counts.rejected;
        update_.letters.push_back(LetterOf(i));
        if (!position.has_uncopied() || record.offset < position.uncopied_from)
          position.uncopied_from = record.offset;
        break;
    }
  }

  DeadLetter LetterOf(size_t i) const {
    const Record& record = batch_.record(i).as_read();
    return {
        .partition = *record.partition,
        .topic_id = batch_.position_of(i).topic_id,
        .offset = record.offset,
        .timestamp_ms = record.timestamp_ms,
        .key = std::optional<std::string>(record.key_bytes),
        .value = std::optional<std::string>(record.value_bytes),
        .packed_headers = PackHeaders(record.headers),
        .fingerprint = batch_.arrivals[i].id,
        .reason = Presentable(verdicts_.reason(i)),
        .rejected_ms = verdicts_.now_ms(),
    };
  }

  Chunk ChunkOf(uint32_t slot) const {
    const ChunkId id{std::to_underlying(batch_.first_chunk_id) + static_cast<int64_t>(slot)};
    // The clock is read anew, since the writes may have waited long. If it has gone back, the
    // chunk must still not be born expired.
    const int64_t committed_ms =
        std::max(absl::ToUnixMillis(batch_.clock.Wall()), batch_.expired_through_ms + 1);
    return {{id, moved_[slot]->partition, committed_ms}, Pack(deliveries_[slot])};
  }

  const Batch& batch_;
  const Verdicts& verdicts_;
  std::vector<std::optional<Position>> moved_;  // These two are by slot.
  std::vector<std::vector<Delivery>> deliveries_;
  LedgerUpdate update_;
};

std::vector<Position> StartingPositions(const Batch& batch, const Verdicts& verdicts) {
  if (batch.replay != nullptr) return {batch.replay->stored()};
  std::vector<bool> touched(batch.lease.positions.size());
  for (const Arrival& arrival : batch.arrivals.first(verdicts.size())) touched[arrival.slot] = true;
  for (const Skip& skip : batch.skips) touched[skip.slot] = true;
  std::vector<Position> positions;
  for (size_t slot = 0; slot < touched.size(); ++slot) {
    if (touched[slot]) positions.push_back(batch.lease.positions[slot]);
  }
  return positions;
}

void AdvanceAsExpected(const Batch& batch, const Verdicts& expected, Lease& lease) {
  for (const Arrival& arrival : batch.arrivals.first(expected.size())) {
    Position& position = lease.positions[arrival.slot];
    position.next = After(arrival.record.offset);
    position.plan.clear();
    AdvanceTime(position.time_ms, arrival.record, expected.now_ms());
  }
}

LedgerUpdate UpdateFor(const Batch& batch, const Verdicts& verdicts,
                       absl::Span<const Position> edited) {
  LedgerUpdate update = UpdateBuilder(batch, verdicts, edited).Build();
  if (batch.replay != nullptr) batch.replay->Redirect(batch, verdicts, update);
  return update;
}

}  // namespace oncesink
