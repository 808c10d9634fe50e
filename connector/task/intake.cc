#include "connector/task/intake.h"

#include <algorithm>
#include <ranges>

namespace oncesink {
namespace {

// Few enough that a finished commit is noticed at once.
constexpr int kRecordsPerFill = 128;

}  // namespace

Intake::Intake(const ConnectorConfig& config, Reader& reader, SchemaSource* schemas,
               const Clock& clock)
    : config_(config),
      reader_(reader),
      clock_(clock),
      decoder_(config.format, schemas),
      message_id_(config.dedup.id),
      subject_(config.compact_by) {}

void Intake::Buffer::Add(const Skip& skip) {
  std::erase_if(skips, [&](const Skip& older) { return older.slot == skip.slot; });
  skips.push_back(skip);
}

void Intake::Buffer::Clear() {
  arena.Clear();
  arrivals.clear();
  skips.clear();
  released = 0;
  peeks = 0;
}

void Intake::Start(absl::Span<const Position> from, Reach reach) {
  if (reach == Reach::kOnlyUnfinished && std::ranges::none_of(from, HasUnfinished)) from = {};
  reach_ = reach;
  filling_.Clear();
  sealed_.Clear();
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
  return std::cmp_greater_equal(filling_.arrivals.size(), config_.batch.max_records) ||
         std::cmp_greater_equal(filling_.arena.bytes_used(), config_.batch.max_bytes);
}

bool Intake::Fill() {
  if (!failure_.ok() || IsFull()) {
    reader_.Idle();
    return false;
  }
  for (int count = 0; count < kRecordsPerFill && !IsFull() && failure_.ok(); ++count) {
    if (pause_.ok()) failure_ = reader_.Next(event_);
    if (!failure_.ok()) break;
    if (event_.kind == Reader::Event::Kind::kRecord) pause_ = decoder_.Prepare(event_.record);
    if (!pause_.ok()) reader_.Idle();
    if (!pause_.ok() || event_.kind == Reader::Event::Kind::kNothing) return count > 0;
    failure_ = gatherer_ ? AcceptUnfinished(event_) : Accept(event_);
  }
  return true;
}

absl::Status Intake::Accept(const Reader::Event& event) {
  NextOffset& next = next_[event.slot];
  if (filling_.empty()) filling_.first_at = clock_.Steady();
  caught_up_[event.slot] = event.kind == Reader::Event::Kind::kCaughtUp;
  if (caught_up_[event.slot]) {
    if (event.next <= next) return absl::OkStatus();
    next = event.next;
    filling_.Add({event.slot, event.next, event.leader_epoch});
    return absl::OkStatus();
  }
  // Starting again from the ledger tells a recreated topic from a truncated one.
  if (Before(event.record.offset) < next)
    return Unavailable("Kafka went back from offset ", next, " to ", event.record.place());
  next = After(event.record.offset);
  Add(event.record, event.slot, filling_);
  return absl::OkStatus();
}

absl::Status Intake::AcceptUnfinished(const Reader::Event& event) {
  ASSIGN_OR_RETURN(const bool is_unfinished, gatherer_->Admit(event));
  if (is_unfinished) RETURN_IF_ERROR(Accept(event));
  if (!gatherer_->is_complete()) return absl::OkStatus();

  const UnfinishedGatherer gatherer = *std::exchange(gatherer_, std::nullopt);
  gatherer.Sort(filling_.arrivals);
  for (uint32_t slot = 0; slot < next_.size(); ++slot) {
    const NextOffset end = gatherer.ends()[slot].next;
    if (std::exchange(next_[slot], end) < end) filling_.Add({slot, end});
  }
  std::swap(sealed_, filling_);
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
}

void Intake::Examine(Arrival& arrival, Arena& arena) {
  const auto reject = [&](std::string_view reason) {
    if (arrival.verdict == Verdict::kFiltered) return;
    arrival.verdict = Verdict::kRejected;
    arrival.reason = arena.Copy(reason);
  };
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
  if (!config_.dedup.enabled()) return;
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

bool Intake::HasRead(const Offsets& ends) const {
  for (size_t slot = 0; slot < next_.size(); ++slot) {
    const auto end = ends.find(partitions_[slot]);
    if (!caught_up_[slot] && (end == ends.end() || next_[slot] < end->second)) return false;
  }
  return true;
}

absl::Duration Intake::TimeUntilDue() const {
  if (empty()) return absl::InfiniteDuration();
  return sealed_.empty() ? TimeUntilFilled() : absl::ZeroDuration();
}

std::optional<absl::Time> Intake::oldest_timestamp() const {
  for (const Buffer* buffer : {&sealed_, &filling_}) {
    if (buffer->released == buffer->arrivals.size()) continue;
    const int64_t timestamp_ms = buffer->arrivals[buffer->released].record.timestamp_ms;
    if (timestamp_ms > 0) return absl::FromUnixMillis(timestamp_ms);
  }
  return std::nullopt;
}

absl::Duration Intake::TimeUntilFilled() const {
  if (IsFull() || !failure_.ok()) return absl::ZeroDuration();
  return std::max(filling_.first_at + config_.batch.linger - clock_.Steady(), absl::ZeroDuration());
}

// Partitions arrive in any order, and compaction keeps the last record.
void Intake::MergeByTime() {
  if (config_.compact_by.empty()) return;
  std::vector<Arrival>& arrivals = filling_.arrivals;
  std::vector<int64_t> latest(next_.size(), std::numeric_limits<int64_t>::min());
  std::vector<int64_t> times;
  times.reserve(arrivals.size());
  for (const Arrival& arrival : arrivals)
    times.push_back(latest[arrival.slot] =
                        std::max(latest[arrival.slot], arrival.record.timestamp_ms));
  std::ranges::stable_sort(std::views::zip(times, arrivals), {},
                           [](const auto& pair) { return std::get<0>(pair); });
}

Pending Intake::Peek(size_t max_records) {
  if (sealed_.empty()) {
    MergeByTime();
    std::swap(sealed_, filling_);
  }
  ++sealed_.peeks;
  const absl::Span<const Arrival> rest =
      absl::MakeConstSpan(sealed_.arrivals).subspan(sealed_.released);
  if (rest.size() > max_records) return {rest.first(max_records)};
  return {rest, sealed_.skips};
}

// Decoded values point into their arena, so the records are decoded again in the other.
void Intake::TopUp() {
  // That is dear for a full buffer, and its second commit may leave nothing.
  if (IsFull() && sealed_.peeks < 2) return;
  if (sealed_.empty() || filling_.empty() || TimeUntilFilled() > absl::ZeroDuration() ||
      std::cmp_greater(sealed_.arrivals.size() - sealed_.released, config_.batch.max_records) ||
      std::cmp_greater_equal(sealed_.arena.bytes_used(), config_.batch.max_bytes)) {
    return;
  }
  sealed_.arrivals.erase(
      sealed_.arrivals.begin(),
      sealed_.arrivals.begin() + static_cast<ptrdiff_t>(std::exchange(sealed_.released, 0)));
  MergeByTime();
  const size_t before = sealed_.arrivals.size();
  for (const Arrival& arrival : filling_.arrivals) {
    // Its schema may have left the cache.
    if (!decoder_.Prepare(arrival.record).ok()) return sealed_.arrivals.resize(before);
    Add(arrival.record, arrival.slot, sealed_);
  }
  for (const Skip& skip : filling_.skips) sealed_.Add(skip);
  filling_.Clear();
}

void Intake::Release(size_t count, bool whole) {
  sealed_.released += count;
  if (whole && sealed_.released == sealed_.arrivals.size()) sealed_.Clear();
}

}  // namespace oncesink
