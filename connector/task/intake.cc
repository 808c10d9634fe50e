#include "connector/task/intake.h"

#include <algorithm>

namespace oncesink {
namespace {

// Few enough that a finished commit is noticed at once.
constexpr int kRecordsPerFill = 128;

}  // namespace

Intake::Intake(const ConnectorConfig& config, Reader& reader, const Clock& clock)
    : config_(config),
      reader_(reader),
      clock_(clock),
      decoder_(config.key_format, config.value_format),
      message_id_(config.dedup.id),
      subject_(config.compact_by) {}

void Intake::Buffer::Clear() {
  arena.Clear();
  arrivals.clear();
  skips.clear();
  released = 0;
}

void Intake::Start(absl::Span<const Position> from) {
  filling_.Clear();
  sealed_.Clear();
  partitions_.clear();
  next_.clear();
  caught_up_.assign(from.size(), false);
  for (const Position& position : from) {
    partitions_.push_back(position.partition);
    next_.push_back(position.next);
  }
  failure_ = reader_.Start(from);
}

bool Intake::IsFull() const {
  return std::cmp_greater_equal(filling_.arrivals.size(), config_.batch.max_records) ||
         std::cmp_greater_equal(filling_.arena.bytes_used(), config_.batch.max_bytes);
}

bool Intake::Fill() {
  if (!failure_.ok() || IsFull()) {
    reader_.Idle();
    return false;
  }
  Reader::Event event;
  for (int count = 0; count < kRecordsPerFill && !IsFull() && failure_.ok(); ++count) {
    failure_ = reader_.Next(event);
    if (!failure_.ok()) break;
    if (event.kind == Reader::Event::Kind::kNothing) return count > 0;
    failure_ = Accept(event);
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
    std::erase_if(filling_.skips, [&](const Skip& skip) { return skip.slot == event.slot; });
    filling_.skips.push_back({event.slot, event.next, event.leader_epoch});
    return absl::OkStatus();
  }
  // Starting again from the ledger tells a recreated topic from a truncated one.
  if (Before(event.record.offset) < next)
    return Unavailable("Kafka went back from offset ", next, " to ", event.record.place());
  next = After(event.record.offset);
  Examine(filling_.arrivals.emplace_back(Keep(event.record), event.slot));
  return absl::OkStatus();
}

Record Intake::Keep(Record record) {
  Arena& arena = filling_.arena;
  const auto keep = [&](std::string_view bytes) { return arena.Copy(bytes); };
  record.key_bytes = record.key_bytes.transform(keep);
  record.value_bytes = record.value_bytes.transform(keep);
  const absl::Span<Header> headers = arena.CopyAll(record.headers);
  for (Header& header : headers) header = {keep(header.name), header.value.transform(keep)};
  record.headers = headers;
  return record;
}

void Intake::Examine(Arrival& arrival) {
  const auto reject = [&](std::string_view reason) {
    arrival.verdict = Verdict::kRejected;
    arrival.reason = filling_.arena.Copy(reason);
  };
  const absl::Status decoded = decoder_.Decode(arrival.record, filling_.arena);
  if (!config_.filter.Passes(arrival.record)) {
    arrival.verdict = Verdict::kFiltered;
  } else if (!decoded.ok()) {
    reject(decoded.message());
  } else {
    arrival.subject = subject_.SubjectOf(arrival.record);
    if (!config_.dedup.enabled()) return;
    const std::expected<Fingerprint, std::string> id = message_id_.Of(arrival.record);
    if (id) {
      arrival.id = *id;
    } else if (config_.dedup.on_missing_id == OnMissingId::kReject &&
               !arrival.record.is_tombstone()) {
      reject(id.error());
    }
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
  if (!sealed_.empty() || IsFull() || !failure_.ok()) return absl::ZeroDuration();
  return std::max(filling_.first_at + config_.batch.linger - clock_.Steady(), absl::ZeroDuration());
}

Pending Intake::Peek(size_t max_records) {
  if (sealed_.empty()) std::swap(sealed_, filling_);
  const absl::Span<const Arrival> rest =
      absl::MakeConstSpan(sealed_.arrivals).subspan(sealed_.released);
  if (rest.size() > max_records) return {rest.first(max_records)};
  return {rest, sealed_.skips};
}

void Intake::Release(size_t count, bool whole) {
  sealed_.released += count;
  if (whole && sealed_.released == sealed_.arrivals.size()) sealed_.Clear();
}

}  // namespace oncesink
