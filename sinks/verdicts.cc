#include "sinks/verdicts.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/log/check.h"
#include "dedup/window.h"

namespace oncesink {
namespace {

// This is what Abseil makes of an infinite duration.
constexpr int64_t kForeverMs = std::numeric_limits<int64_t>::max();

}  // namespace

// Finds the last record of a batch that has an ID in a scope. It holds only their places, so that
// it stays in the processor's cache.
class Verdicts::LastCopies {
 public:
  explicit LastCopies(const Batch& batch)
      : places_(batch.arrivals.size(), Hash{batch.arrivals}, Equal{batch.arrivals, batch.windows}) {
  }

  uint32_t Find(const Window& window, const Fingerprint& id) const {
    const auto found = places_.find(Key{&window, id});
    return found != places_.end() ? found->index : kNone;
  }

  // Makes `i` the last copy, and returns the one that was.
  uint32_t Add(const Window& window, const Fingerprint& id, uint32_t i) {
    const auto place = places_.lazy_emplace(Key{&window, id}, [i](auto make) { make(Place{i}); });
    return place->index != i ? std::exchange(place->index, i) : kNone;
  }

 private:
  struct Key {
    const Window* window;
    const Fingerprint& id;
  };
  struct Place {
    mutable uint32_t index;
  };
  struct Hash {
    using is_transparent = void;
    size_t operator()(const Key& key) const { return absl::HashOf(key.id); }
    size_t operator()(Place place) const { return absl::HashOf(*arrivals[place.index].id); }
    absl::Span<const Arrival> arrivals;
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(Place place, const Key& key) const {
      const Arrival& arrival = arrivals[place.index];
      return arrival.id == key.id && windows[arrival.slot] == key.window;
    }
    bool operator()(Place a, Place b) const { return a.index == b.index; }
    absl::Span<const Arrival> arrivals;
    absl::Span<const Window* const> windows;
  };

  absl::flat_hash_set<Place, Hash, Equal> places_;
};

Verdicts Judge(const Batch& batch, const JudgeRules& rules) {
  Verdicts verdicts(batch, rules);
  if (rules.unfinished) verdicts.KeepEarlierVerdicts(batch.lease, rules.unfinished);
  if (!batch.windows.empty()) verdicts.FindDuplicates(batch, rules.in_flight);
  verdicts.RejectUnshaped();
  verdicts.Compact(rules.succession);
  for (size_t i = 0; i < verdicts.size(); ++i) {
    if (verdicts[i] == Verdict::kRejected) verdicts.ApplyPolicy(i, verdicts.RejectsBefore(i + 1));
  }
  return verdicts;
}

Verdicts::Verdicts(const Batch& batch, const JudgeRules& rules)
    : arrivals_(batch.arrivals),
      now_ms_(absl::ToUnixMillis(batch.clock.Wall())),
      ttl_ms_(absl::ToInt64Milliseconds(rules.ttl)),
      policy_(rules.policy),
      earlier_rejects_(rules.rejects_in_a_row),
      size_(batch.arrivals.size()) {
  items_.reserve(size_);
  for (const Arrival& arrival : arrivals_) {
    items_.emplace_back().verdict = arrival.verdict;
    has_subjects_ |= arrival.subject.has_value();
    has_reasons_ |= !arrival.reason.empty();
  }
}

void Verdicts::KeepEarlierVerdicts(const Lease& lease, const ListUnfinished& list) {
  if (std::ranges::none_of(lease.positions, HasUnfinished)) return;
  std::vector<std::vector<UnfinishedRecord>> by_slot;
  by_slot.reserve(lease.positions.size());
  // The intake has listed them before, and reads nothing if that fails.
  for (const Position& position : lease.positions) by_slot.push_back(list(position).value());
  MatchArrivals(arrivals_, std::move(by_slot), [this](size_t i, UnfinishedRecord earlier) {
    Item& item = items_[i];
    item.is_unfinished = true;
    item.earlier_verdict = earlier.verdict;
    // A replaced record spends its ID, so it is first looked up as a write is.
    if (earlier.verdict && earlier.verdict != Verdict::kReplaced) item.verdict = *earlier.verdict;
    if (earlier.verdict == Verdict::kRejected) reasons_[i] = std::move(earlier.reason);
  });
}

void Verdicts::FindDuplicates(const Batch& batch, absl::Span<const Verdicts* const> in_flight) {
  std::vector<int64_t> times;
  times.reserve(batch.lease.positions.size());
  for (const Position& position : batch.lease.positions) times.push_back(position.time_ms);
  const auto last_copies = std::make_shared<LastCopies>(batch);
  last_copies_ = last_copies;

  for (uint32_t i = 0; i < size_; ++i) {
    if (i + Batch::kPrefetchDistance < size_) {
      const Arrival& ahead = arrivals_[i + Batch::kPrefetchDistance];
      if (ahead.id) batch.windows[ahead.slot]->Prefetch(*ahead.id);
    }
    const Arrival& arrival = arrivals_[i];
    AdvanceTime(times[arrival.slot], arrival.record, now_ms_);
    if (!is_write(i) || !arrival.id) continue;

    items_[i].time_ms = std::max(times[arrival.slot], arrival.record.timestamp_ms);
    const Window& window = *batch.windows[arrival.slot];
    const uint32_t before = last_copies->Add(window, *arrival.id, i);
    if (before == kNone) {
      items_[i].delivered_ms = FindDelivery(window, *arrival.id, in_flight);
      JudgeAgainstDelivery(i);
    } else {
      items_[before].next_copy = i;
      items_[i].copy_before = before;
      JudgeAfter(before, i);
    }
  }
}

std::optional<int64_t> Verdicts::FindDelivery(const Window& window, const Fingerprint& id,
                                              absl::Span<const Verdicts* const> in_flight) {
  for (const Verdicts* earlier : std::views::reverse(in_flight)) {
    const uint32_t copy = earlier->last_copies_->Find(window, id);
    if (copy == kNone) continue;
    const std::optional<int64_t> delivered_ms = earlier->DeliveryUpTo(copy);
    premises_.push_back({earlier->last_copies_.get(), copy, delivered_ms});
    if (delivered_ms) return delivered_ms;
  }
  return window.DeliveredAt(id);
}

// Returns the time of the last delivery that the commit makes of this record or an earlier copy.
std::optional<int64_t> Verdicts::DeliveryUpTo(uint32_t copy) const {
  for (; copy != kNone; copy = items_[copy].copy_before) {
    if (copy < size_ && spends_id(copy)) return items_[copy].time_ms;
  }
  return std::nullopt;
}

bool Verdicts::StandAfter(const Verdicts& committed) const {
  return std::ranges::all_of(premises_, [&](const Premise& premise) {
    return premise.batch != committed.last_copies_.get() ||
           premise.delivered_ms == committed.DeliveryUpTo(premise.last_copy);
  });
}

bool Verdicts::FollowRejects(int64_t earlier_rejects) {
  if (std::exchange(earlier_rejects_, earlier_rejects) == earlier_rejects || !policy_) return true;
  int64_t leading = 0;
  for (size_t i = 0; i < size_ && !spends_id(i); ++i)
    leading += static_cast<int>(items_[i].verdict == Verdict::kRejected);
  return !halts_for_a_run_ &&
         (leading == 0 || earlier_rejects + leading < policy_->max_consecutive);
}

// What may have been sent before stays a write. Its sink then finds that the request has changed.
bool Verdicts::IsUnshapedWrite(size_t i) const {
  return is_write(i) && !arrivals_[i].reason.empty() && !items_[i].earlier_verdict;
}

void Verdicts::RejectUnshaped() {
  if (!has_reasons_) return;
  // Judge applies it afterwards, to all rejects in their order.
  const std::optional<RejectPolicy> policy = std::exchange(policy_, std::nullopt);
  for (size_t i = 0; i < size_; ++i) {
    if (IsUnshapedWrite(i)) Withdraw(i, Verdict::kRejected);
  }
  policy_ = policy;
}

// Keeps each subject's last record. If only a part of the batch is committed, that record is still
// ahead of the stored offset, so it is not lost.
void Verdicts::Compact(const SuccessionRule& rule) {
  absl::flat_hash_map<std::pair<std::string_view, Fingerprint>, size_t> last;
  for (size_t i = 0; i < size_; ++i) {
    if (!is_write(i)) continue;
    if (items_[i].is_unfinished) {
      if (items_[i].earlier_verdict == Verdict::kReplaced) items_[i].verdict = Verdict::kReplaced;
      continue;
    }
    const Arrival& arrival = arrivals_[i];
    if (!has_subjects_ || !arrival.subject) continue;
    const std::pair<std::string_view, Fingerprint> subject = {arrival.record.partition->topic,
                                                              *arrival.subject};
    // The columns that it lacks are only in the record before it.
    if (arrival.record.envelope != nullptr && arrival.record.envelope->lacks_columns) {
      last.erase(subject);
      continue;
    }
    const auto [entry, is_first] = last.try_emplace(subject, i);
    if (is_first) continue;
    const size_t earlier = entry->second;
    Succession succession = rule ? rule(record(earlier), record(i)) : Succession::kReplaces;
    // A step has sent them to different places.
    if (succession == Succession::kReplaces && record(earlier).topic() != record(i).topic())
      succession = Succession::kFollows;
    if (succession != Succession::kHasNoEffect) entry->second = i;
    if (succession != Succession::kReplaces) continue;
    items_[earlier].verdict = Verdict::kReplaced;
    items_[i].replaces = static_cast<uint32_t>(earlier);
  }
}

bool Verdicts::RestoreReplaced(size_t i) {
  if (items_[i].replaces == kNone) return false;
  // All of them come back, since the sink may ignore the next one too.
  while (items_[i].replaces != kNone) {
    i = std::exchange(items_[i].replaces, kNone);
    items_[i].verdict = Verdict::kWrite;
  }
  return true;
}

void Verdicts::JudgeAfter(size_t earlier, size_t copy) {
  items_[copy].delivered_ms =
      spends_id(earlier) ? items_[earlier].time_ms : items_[earlier].delivered_ms;
  if (is_write(copy) || items_[copy].verdict == Verdict::kDuplicate) JudgeAgainstDelivery(copy);
}

void Verdicts::JudgeAgainstDelivery(size_t i) {
  Item& item = items_[i];
  const int64_t timestamp_ms = record(i).timestamp_ms;
  const bool is_within_ttl =
      item.delivered_ms && (timestamp_ms < *item.delivered_ms ||
                            timestamp_ms - *item.delivered_ms < ttl_ms_ || ttl_ms_ == kForeverMs);
  const bool may_have_been_sent = item.earlier_verdict == Verdict::kWrite;
  item.verdict = is_within_ttl && !may_have_been_sent ? Verdict::kDuplicate : Verdict::kWrite;
}

void Verdicts::Withdraw(size_t i, Verdict verdict) {
  CHECK(i < size_ && is_write(i));
  items_[i].verdict = verdict;
  for (size_t at = i; items_[at].next_copy != kNone; at = items_[at].next_copy) {
    const size_t copy = items_[at].next_copy;
    JudgeAfter(at, copy);
    if (!IsUnshapedWrite(copy)) continue;
    items_[copy].verdict = Verdict::kRejected;
    if (copy < size_) ApplyPolicy(copy, RejectsAround(copy));
  }
}

void Verdicts::Reject(size_t i, std::string_view reason) {
  Withdraw(i, Verdict::kRejected);
  reasons_[i] = record(i).Conceal(reason);
  if (i < size_) ApplyPolicy(i, RejectsAround(i));
}

bool Verdicts::RejectAffectsLater(size_t i) const {
  return items_[i].next_copy != kNone || RejectWouldHalt(i);
}

bool Verdicts::RejectWouldHalt(size_t i) const {
  return policy_ && (policy_->stop || RejectsAround(i).count >= policy_->max_consecutive);
}

void Verdicts::ApplyPolicy(size_t i, Run run) {
  if (!policy_) return;
  if (const bool halts = arrivals_[i].halts; halts || policy_->stop) {
    EndBefore(i);
    halt_ = NeedsOperator(
        "record ", record(i).place(),
        halts ? ": " : " was rejected, and errors.on_reject is stop: ", reason(i),
        "; mend the cause, or set the record aside with: oncesink offsets skip FILE --record ",
        record(i).place());
  } else if (run.count >= policy_->max_consecutive) {
    // They stay in Kafka, to be read again once the config is right.
    EndBefore(run.first);
    halts_for_a_run_ = true;
    halt_ = NeedsOperator(
        run.count,
        " records in a row were rejected, which looks like a wrong config; mend it, or raise "
        "errors.max_consecutive. One was ",
        record(i).place(), ": ", reason(i));
  }
}

// Duplicates and filtered records say nothing about the config, so only a write ends a run,
// or one that would have been a write.
Verdicts::Run Verdicts::RejectsBefore(size_t end) const {
  Run run = {.first = end};
  for (size_t i = end; i-- > 0;) {
    if (spends_id(i)) return run;
    if (items_[i].verdict == Verdict::kRejected) run = {run.count + 1, i};
  }
  run.count += earlier_rejects_;
  return run;
}

// Returns the run that rejecting `i` makes. It takes in the later rejects of an earlier step.
Verdicts::Run Verdicts::RejectsAround(size_t i) const {
  Run run = RejectsBefore(i);
  ++run.count;
  for (size_t next = i + 1; next < size_ && !spends_id(next); ++next)
    run.count += static_cast<int>(items_[next].verdict == Verdict::kRejected);
  return run;
}

void Verdicts::EndBefore(size_t end) {
  CHECK_LE(end, size_);
  size_ = end;
  is_whole_ = false;
  halt_ = absl::OkStatus();
  halts_for_a_run_ = false;
}

std::string_view Verdicts::reason(size_t i) const {
  const auto found = reasons_.find(i);
  return found != reasons_.end() ? found->second : arrivals_[i].reason;
}

}  // namespace oncesink
