#include "sinks/batch.h"

#include <algorithm>

#include "absl/log/check.h"
#include "base/log.h"
#include "base/prefetch.h"
#include "dedup/window.h"

namespace oncesink {
namespace {

constexpr size_t kPrefetchDistance = 8;

// A fast producer clock must not drag the partition's time along.
void AdvanceTime(int64_t& partition_ms, const Record& record, int64_t now_ms) {
  if (record.timestamp_ms <= now_ms) partition_ms = std::max(partition_ms, record.timestamp_ms);
}

}  // namespace

Batch::Batch(const Lease& lease, const Clock& clock, const Input& input)
    : lease_(lease),
      clock_(clock),
      now_ms_(absl::ToUnixMillis(clock.Wall())),
      input_(input),
      ttl_ms_(absl::ToInt64Milliseconds(input.ttl)),
      size_(input.arrivals.size()) {
  items_.reserve(size_);
  for (const Arrival& arrival : input_.arrivals) items_.push_back({arrival.verdict});
  FollowPlan();
  if (!input_.windows.empty()) Judge();
  Compact();
  for (size_t i = 0; i < size_; ++i) {
    if (verdict(i) == Verdict::kRejected) ApplyPolicy(i, RejectsBefore(i + 1));
  }
}

void Batch::Judge() {
  std::vector<int64_t> times;
  times.reserve(lease_.positions.size());
  for (const Position& position : lease_.positions) times.push_back(position.time_ms);
  absl::flat_hash_map<std::pair<const Window*, Fingerprint>, uint32_t> last_copy;
  last_copy.reserve(size_);

  for (uint32_t i = 0; i < size_; ++i) {
    if (i + kPrefetchDistance < size_) {
      const Arrival& ahead = input_.arrivals[i + kPrefetchDistance];
      if (ahead.id) input_.windows[ahead.slot]->Prefetch(*ahead.id);
    }
    const Arrival& arrival = input_.arrivals[i];
    AdvanceTime(times[arrival.slot], arrival.record, now_ms_);
    if (!is_write(i) || !arrival.id) continue;

    items_[i].time_ms = std::max(times[arrival.slot], arrival.record.timestamp_ms);
    const Window* window = input_.windows[arrival.slot];
    const auto [last, is_first] = last_copy.try_emplace({window, *arrival.id}, i);
    if (is_first) {
      items_[i].delivered_ms = window->DeliveredAt(*arrival.id);
      JudgeAgainstDelivery(i);
    } else {
      items_[last->second].next_copy = i;
      items_[i].copy_before = last->second;
      JudgeAfter(std::exchange(last->second, i), i);
    }
  }
}

// Keeps each subject's last record. If only a part of the batch is committed, that record is still
// ahead of the stored offset, so it is not lost.
void Batch::Compact() {
  absl::flat_hash_map<std::pair<std::string_view, Fingerprint>, size_t> last;
  for (size_t i = 0; i < size_; ++i) {
    if (!is_write(i)) continue;
    const Arrival& arrival = input_.arrivals[i];
    if (items_[i].was_planned) {
      if (plan_[i].mark == PlanEntry::Mark::kReplaced) items_[i].verdict = Verdict::kReplaced;
    } else if (const Envelope* envelope = arrival.record.envelope;
               arrival.subject && envelope != nullptr && envelope->lacks_columns) {
      // It lacks columns, which only the record before it has.
      last.erase({arrival.record.partition->topic, *arrival.subject});
    } else if (arrival.subject) {
      const auto [entry, is_first] =
          last.try_emplace({arrival.record.partition->topic, *arrival.subject}, i);
      if (is_first) continue;
      const size_t earlier = entry->second;
      const Succession succession = input_.succession != nullptr && *input_.succession
                                        ? (*input_.succession)(record(earlier), record(i))
                                        : Succession::kReplaces;
      if (succession != Succession::kHasNoEffect) entry->second = i;
      if (succession != Succession::kReplaces) continue;
      items_[earlier].verdict = Verdict::kReplaced;
      items_[i].replaces = static_cast<uint32_t>(earlier);
    }
  }
}

bool Batch::RestoreReplaced(size_t i) {
  if (!items_[i].replaces) return false;
  update_.reset();
  // All of them, since the sink may ignore the next one too.
  while (const std::optional<uint32_t> earlier = std::exchange(items_[i].replaces, std::nullopt)) {
    i = *earlier;
    items_[i].verdict = Verdict::kWrite;
  }
  return true;
}

void Batch::PrefetchAfter(size_t i) const {
  if (i + kPrefetchDistance >= size_) return;
  const Record& ahead = record(i + kPrefetchDistance);
  Prefetch(ahead.value.children().data(), ahead.value.children().size() * sizeof(Value));
  if (ahead.value_bytes) Prefetch(ahead.value_bytes->data(), ahead.value_bytes->size());
}

void Batch::JudgeAfter(size_t earlier, size_t copy) {
  items_[copy].follows_write = spends_id(earlier) || items_[earlier].follows_write;
  items_[copy].delivered_ms =
      spends_id(earlier) ? items_[earlier].time_ms : items_[earlier].delivered_ms;
  if (is_write(copy) || verdict(copy) == Verdict::kDuplicate) JudgeAgainstDelivery(copy);
}

void Batch::JudgeAgainstDelivery(size_t i) {
  const std::optional<int64_t> delivered_ms = items_[i].delivered_ms;
  const int64_t timestamp_ms = record(i).timestamp_ms;
  const bool within_ttl =
      delivered_ms && (timestamp_ms < *delivered_ms || timestamp_ms - *delivered_ms < ttl_ms_ ||
                       input_.ttl == absl::InfiniteDuration());
  items_[i].verdict = within_ttl && !is_in_request(i) ? Verdict::kDuplicate : Verdict::kWrite;
}

void Batch::Withdraw(size_t i, Verdict verdict) {
  CHECK(i < size_ && is_write(i));
  update_.reset();
  items_[i].verdict = verdict;
  for (size_t at = i; items_[at].next_copy != kNoCopy; at = items_[at].next_copy)
    JudgeAfter(at, items_[at].next_copy);
}

void Batch::Reject(size_t i, std::string_view reason) {
  Withdraw(i, Verdict::kRejected);
  reasons_[i] = reason;
  ApplyPolicy(i, RejectsAround(i));
}

bool Batch::RejectAffectsLater(size_t i) const {
  return items_[i].next_copy != kNoCopy || input_.policy.stop ||
         RejectsAround(i).count >= input_.policy.max_consecutive;
}

void Batch::ApplyPolicy(size_t i, Run run) {
  if (input_.detour != nullptr) return;
  if (const bool halts = input_.arrivals[i].halts; halts || input_.policy.stop) {
    Truncate(i);
    halt_ = NeedsOperator(
        "record ", record(i).place(),
        halts ? ": " : " was rejected, and errors.on_reject is stop: ", reason(i),
        "; mend the cause, or set the record aside with: oncesink offsets skip FILE --record ",
        record(i).place());
  } else if (run.count >= input_.policy.max_consecutive) {
    // They stay in Kafka, to be read again once the config is right.
    Truncate(run.first);
    halt_ = NeedsOperator(
        run.count,
        " records in a row were rejected, which looks like a wrong config; mend it, or raise "
        "errors.max_consecutive. One was ",
        record(i).place(), ": ", reason(i));
  }
}

// Duplicates and filtered records say nothing about the config, so only a write ends a run,
// or one that would have been a write.
Batch::Run Batch::RejectsBefore(size_t end) const {
  Run run = {.first = end};
  for (size_t i = end; i-- > 0;) {
    if (spends_id(i)) return run;
    if (verdict(i) == Verdict::kRejected) run = {run.count + 1, i};
  }
  run.count += input_.rejects_in_a_row;
  return run;
}

// The run that rejecting `i` makes, with those after it that were rejected before the sink saw
// them.
Batch::Run Batch::RejectsAround(size_t i) const {
  Run run = RejectsBefore(i);
  ++run.count;
  for (size_t next = i + 1; next < size_ && !spends_id(next); ++next)
    run.count += static_cast<int>(verdict(next) == Verdict::kRejected);
  return run;
}

void Batch::Truncate(size_t size) {
  if (size >= size_) return;
  size_ = size;
  whole_ = false;
  halt_ = absl::OkStatus();
  update_.reset();
}

std::string_view Batch::reason(size_t i) const {
  const auto found = reasons_.find(i);
  return found != reasons_.end() ? found->second : input_.arrivals[i].reason;
}

std::vector<Position> Batch::StartingPositions() const {
  if (input_.detour != nullptr) return {input_.detour->stored()};
  std::vector<bool> touched(lease_.positions.size());
  for (const Arrival& arrival : input_.arrivals.first(size_)) touched[arrival.slot] = true;
  for (const Skip& skip : input_.skips) touched[skip.slot] = true;
  std::vector<Position> positions;
  for (size_t slot = 0; slot < touched.size(); ++slot) {
    if (touched[slot]) positions.push_back(lease_.positions[slot]);
  }
  return positions;
}

DeadLetter Batch::Letter(size_t i) const {
  const Arrival& arrival = input_.arrivals[i];
  return {
      .partition = *arrival.record.partition,
      .topic_id = lease_.positions[arrival.slot].topic_id,
      .offset = arrival.record.offset,
      .timestamp_ms = arrival.record.timestamp_ms,
      .key = std::optional<std::string>(arrival.record.key_bytes),
      .value = std::optional<std::string>(arrival.record.value_bytes),
      .packed_headers = PackHeaders(arrival.record.headers),
      .fingerprint = arrival.id,
      .reason = Presentable(reason(i)),
      .rejected_ms = now_ms_,
  };
}

const LedgerUpdate& Batch::Update() {
  if (update_) return *update_;
  LedgerUpdate& update = update_.emplace();
  std::vector<std::optional<Position>> moved(lease_.positions.size());
  std::vector<std::vector<Delivery>> deliveries(lease_.positions.size());
  const auto advance = [&](uint32_t slot, NextOffset next, int32_t leader_epoch) -> Position& {
    Position& position = moved[slot] ? *moved[slot] : moved[slot].emplace(lease_.positions[slot]);
    if (next > position.next)
      std::tie(position.next, position.leader_epoch) = std::pair(next, leader_epoch);
    return position;
  };

  for (size_t i = 0; i < size_; ++i) {
    const Arrival& arrival = input_.arrivals[i];
    Position& position =
        advance(arrival.slot, After(arrival.record.offset), arrival.record.leader_epoch);
    CHECK(position.next == After(arrival.record.offset))
        << "out of order: " << arrival.record.place();
    AdvanceTime(position.time_ms, arrival.record, now_ms_);
    if (arrival.id && spends_id(i))
      deliveries[arrival.slot].push_back({*arrival.id, items_[i].time_ms, arrival.record.offset});
    switch (verdict(i)) {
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
        update.letters.push_back(Letter(i));
        if (!position.has_uncopied() || arrival.record.offset < position.uncopied_from)
          position.uncopied_from = arrival.record.offset;
        break;
    }
  }
  if (whole_) {
    for (const Skip& skip : input_.skips) advance(skip.slot, skip.next, skip.leader_epoch);
  }

  std::vector<std::string> plans;
  if (!plan_.empty()) plans = PackPlans();
  for (uint32_t slot = 0; slot < moved.size(); ++slot) {
    if (!plans.empty() && plans[slot] != lease_.positions[slot].plan)
      advance(slot, {}, {}).plan = std::move(plans[slot]);
    if (!moved[slot]) continue;
    if (!deliveries[slot].empty()) {
      const ChunkId id{std::to_underlying(input_.first_chunk_id) + static_cast<int64_t>(slot)};
      // The clock is read anew, since the writes may have waited long. If it has gone back, the
      // chunk must still not be born expired.
      const int64_t committed_ms = std::max(absl::ToUnixMillis(clock_.Wall()),
                                            input_.windows[slot]->expired_through_ms() + 1);
      update.new_chunks.push_back(
          {{id, moved[slot]->partition, committed_ms}, Pack(deliveries[slot])});
    }
    update.moves.push_back({lease_.positions[slot].next, *std::move(moved[slot])});
  }
  if (input_.detour != nullptr) input_.detour->Redirect(*this, update);
  return update;
}

}  // namespace oncesink
