#include "connector/task/intake.h"

#include <algorithm>

namespace oncesink {
namespace {

// Few enough that a finished commit is noticed at once.
constexpr int kRecordsPerFill = 128;

}  // namespace

Intake::Intake(const ConnectorConfig& config, Reader& reader, SchemaSource* schemas,
               const Clock& clock, size_t lanes)
    : config_(config),
      reader_(reader),
      clock_(clock),
      decoder_(config.format, schemas),
      transformer_(config.transform, config.format),
      message_id_(config.dedup.id),
      subject_(config.compact_by),
      lanes_in_use_(lanes) {
  for (size_t i = 0; i < lanes; ++i) lanes_.emplace_back(config.batch, !config.compact_by.empty());
}

// Partitions go to the lanes in turn. Compaction compares a topic's partitions with each other, and
// unfinished records must all be in one batch.
void Intake::AssignLanes(absl::Span<const Position> from) {
  const size_t lanes = std::ranges::any_of(from, HasUnfinished) ? 1 : lanes_in_use_;
  lane_of_slot_.assign(from.size(), 0);
  for (size_t slot = 1; slot < from.size(); ++slot) {
    const bool stays =
        !config_.compact_by.empty() && from[slot].partition.topic == from[slot - 1].partition.topic;
    lane_of_slot_[slot] =
        static_cast<uint32_t>((lane_of_slot_[slot - 1] + (stays ? 0 : 1)) % lanes);
  }
}

void Intake::Start(absl::Span<const Position> from, Reach reach) {
  if (reach == Reach::kOnlyUnfinished && std::ranges::none_of(from, HasUnfinished)) from = {};
  reach_ = reach;
  for (LaneBuffers& lane : lanes_) lane.Clear();
  AssignLanes(from);
  awaits_room_ = false;
  imposed_ids_.clear();
  partitions_.clear();
  next_.clear();
  caught_up_.assign(from.size(), false);
  for (const Position& position : from) {
    partitions_.push_back(position.partition);
    next_.push_back(position.next);
  }
  gatherer_.reset();
  pause_ = absl::OkStatus();
  failure_ = reader_.Start(from);
  if (std::ranges::none_of(from, HasUnfinished)) return;
  absl::StatusOr<UnfinishedGatherer> gatherer =
      UnfinishedGatherer::Of(from, config_.sink.unfinished);
  failure_.Update(gatherer.status());
  if (gatherer.ok()) gatherer_ = *std::move(gatherer);
}

bool Intake::IsFull() const {
  if (gatherer_) return false;
  if (awaits_room_) return lanes_[lane_of_slot_[event_.slot]].is_full();
  return std::ranges::all_of(lanes_, &LaneBuffers::is_full);
}

bool Intake::Fill() {
  if (!failure_.ok() || IsFull()) {
    reader_.Idle();
    return false;
  }
  for (int count = 0; count < kRecordsPerFill && !IsFull() && failure_.ok(); ++count) {
    if (pause_.ok() && !awaits_room_) failure_ = reader_.Next(event_);
    if (!failure_.ok()) break;
    if (event_.kind == Reader::Event::Kind::kNothing) return count > 0;
    awaits_room_ = !gatherer_ && LaneOf(event_.slot).is_full();
    if (awaits_room_) break;
    if (event_.kind == Reader::Event::Kind::kRecord) pause_ = decoder_.Prepare(event_.record);
    if (!pause_.ok()) {
      reader_.Idle();
      return count > 0;
    }
    failure_ = gatherer_ ? AcceptUnfinished(event_) : Accept(event_);
  }
  return true;
}

absl::Status Intake::Accept(const Reader::Event& event) {
  NextOffset& next = next_[event.slot];
  Buffer& filling = LaneOf(event.slot).filling();
  if (filling.empty()) filling.first_at = clock_.Steady();
  caught_up_[event.slot] = event.kind == Reader::Event::Kind::kCaughtUp;
  if (caught_up_[event.slot]) {
    if (event.next <= next) return absl::OkStatus();
    next = event.next;
    filling.Add({event.slot, event.next, event.leader_epoch});
    return absl::OkStatus();
  }
  // Starting again from the ledger tells a recreated topic from a truncated one.
  if (Before(event.record.offset) < next)
    return Unavailable("Kafka went back from offset ", next, " to ", event.record.place());
  next = After(event.record.offset);
  Add(event.record, event.slot, filling);
  return absl::OkStatus();
}

absl::Status Intake::AcceptUnfinished(const Reader::Event& event) {
  ASSIGN_OR_RETURN(const bool is_unfinished, gatherer_->Admit(event));
  if (is_unfinished) RETURN_IF_ERROR(Accept(event));
  if (!gatherer_->is_complete()) return absl::OkStatus();

  const UnfinishedGatherer gatherer = *std::exchange(gatherer_, std::nullopt);
  Buffer& filling = lanes_[0].filling();
  gatherer.Sort(filling.arrivals);
  for (uint32_t slot = 0; slot < next_.size(); ++slot) {
    const NextOffset end = gatherer.ends()[slot].next;
    if (std::exchange(next_[slot], end) < end) filling.Add({slot, end});
  }
  std::swap(lanes_[0].sealed(), filling);
  return reach_ == Reach::kOnlyUnfinished ? reader_.Start({}) : reader_.Start(gatherer.ends());
}

void Intake::Add(const Record& read, uint32_t slot, Buffer& buffer) {
  Arena& arena = buffer.arena;
  const auto keep = [&](std::string_view bytes) { return arena.Copy(bytes); };
  const absl::Span<Header> headers = arena.CopyAll(read.headers);
  for (Header& header : headers) header = {keep(header.name), header.value.transform(keep)};
  Arrival& arrival = buffer.arrivals.emplace_back();
  PrefetchForWriting(&arrival, Batch::kPrefetchDistance * sizeof(Arrival), sizeof(Arrival));
  arrival.slot = slot;
  Record& record = arrival.record;
  record.partition = &partitions_[slot];
  record.offset = read.offset;
  record.leader_epoch = read.leader_epoch;
  record.timestamp_ms = read.timestamp_ms;
  if (read.key_bytes) record.key_bytes.emplace(keep(*read.key_bytes));
  if (read.value_bytes) record.value_bytes.emplace(keep(*read.value_bytes));
  record.headers = headers;
  record.last_reason = read.last_reason;
  Examine(arrival, arena);
  if (arrival.verdict == Verdict::kWrite || gatherer_) Shape(arrival, arena);
}

void Intake::Examine(Arrival& arrival, Arena& arena) {
  const auto reject = [&](std::string_view reason) {
    if (arrival.verdict == Verdict::kFiltered) return;
    arrival.verdict = Verdict::kRejected;
    arrival.reason = arena.Copy(reason);
  };
  if (const auto imposed = imposed_ids_.find(arrival.record.offset);
      imposed != imposed_ids_.end() && config_.dedup.enabled())
    arrival.id = imposed->second;
  const absl::StatusOr<bool> wanted = decoder_.Decode(arrival.record, arena);
  if (wanted.value_or(false)) {
    if (absl::Status reach = config_.filter.CheckReach(arrival.record); !reach.ok())
      return reject(At("filter", reach).message());
  }
  if (!wanted.value_or(true) || !config_.filter.Passes(arrival.record)) {
    arrival.verdict = Verdict::kFiltered;
    // An unfinished record may be a write whatever the filter says, and then its ID is needed.
    if (!gatherer_) return;
  }
  if (!wanted.ok()) {
    arrival.halts = !IsBadData(wanted.status());
    return reject(wanted.status().message());
  }
  arrival.subject = subject_.SubjectOf(arrival.record);
  if (!config_.dedup.enabled() || arrival.id) return;
  const std::expected<Fingerprint, std::string> id = message_id_.Of(arrival.record);
  if (id) {
    arrival.id = *id;
    return;
  }
  // Such a record would otherwise pass as one that has no ID.
  for (const Selector& part : config_.dedup.id) {
    if (const absl::Status reach = part.CheckReach(arrival.record); !reach.ok())
      return reject(At("no message ID", reach).message());
  }
  if (config_.dedup.on_missing_id == OnMissingId::kReject && !arrival.record.is_tombstone()) {
    reject(id.error());
  }
}

void Intake::Shape(Arrival& arrival, Arena& arena) {
  if (arrival.record.value.is_absent()) return;
  const absl::StatusOr<bool> is_wanted = transformer_.Apply(arrival.record, arena);
  if (arrival.verdict != Verdict::kWrite) return;
  if (!is_wanted.ok()) arrival.reason = arena.Copy(is_wanted.status().message());
  if (!is_wanted.value_or(true)) arrival.verdict = Verdict::kFiltered;
}

bool Intake::HasRead(const Offsets& ends) const {
  for (size_t slot = 0; slot < next_.size(); ++slot) {
    const auto end = ends.find(partitions_[slot]);
    if (!caught_up_[slot] && (end == ends.end() || next_[slot] < end->second)) return false;
  }
  return true;
}

std::optional<absl::Time> Intake::oldest_timestamp() const {
  std::optional<absl::Time> oldest;
  for (const LaneBuffers& lane : lanes_) {
    if (const std::optional<absl::Time> own = lane.oldest_timestamp())
      oldest = std::min(*own, oldest.value_or(*own));
  }
  return oldest;
}

// Decoded values point into their arena, so the records are decoded again in the other.
void Intake::TopUp() {
  LaneBuffers& lane = lanes_[0];
  Buffer& sealed = lane.sealed();
  Buffer& filling = lane.filling();
  // That is dear for a full buffer, and its second commit may leave nothing.
  if (lane.is_full() && sealed.peeks < 2) return;
  const bool may_linger =
      failure_.ok() && lane.TimeUntilFilled(clock_.Steady()) > absl::ZeroDuration();
  if (sealed.empty() || filling.empty() || may_linger ||
      std::cmp_greater(sealed.arrivals.size() - sealed.released, config_.batch.max_records) ||
      std::cmp_greater_equal(sealed.arena.bytes_used(), config_.batch.max_bytes)) {
    return;
  }
  sealed.arrivals.erase(
      sealed.arrivals.begin(),
      sealed.arrivals.begin() + static_cast<ptrdiff_t>(std::exchange(sealed.released, 0)));
  lane.MergeByTime();
  const size_t before = sealed.arrivals.size();
  for (const Arrival& arrival : filling.arrivals) {
    // Its schema may have left the cache.
    const Record& read = arrival.record.as_read();
    if (!decoder_.Prepare(read).ok()) return sealed.arrivals.resize(before);
    Add(read, arrival.slot, sealed);
  }
  for (const Skip& skip : filling.skips) sealed.Add(skip);
  filling.Clear();
}

}  // namespace oncesink
