#include "connector/audit/trace.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "connector/audit/copies.h"
#include "connector/source/log_places.h"
#include "idempotency/message_id.h"
#include "sinks/verdicts.h"

namespace oncesink::audit {
namespace {

constexpr size_t kMostCopiesTraced = 10'000;
constexpr size_t kMostIdParts = 8;

// A part that is typed as JSON may be that text, or the object or array that it spells.
std::vector<std::vector<Value>> ReadingsOf(absl::Span<const std::string> parts, Arena& arena) {
  JsonParser parser;
  std::vector<std::vector<Value>> readings(1);
  for (const std::string& part : parts) {
    const std::string_view text = arena.Copy(part);
    const absl::StatusOr<Value> parsed = parser.Parse(text, arena);
    const size_t count = readings.size();
    for (size_t i = 0; i < count; ++i) {
      // `preview` shows a string in quotes.
      if (parsed.ok() && (parsed->is_container() || parsed->kind() == Value::Kind::kString)) {
        std::vector<Value> other = readings[i];
        other.push_back(*parsed);
        readings.push_back(std::move(other));
      }
      readings[i].push_back(Value::String(text));
    }
  }
  return readings;
}

// Returns each fingerprint that the ID may have, and whether it is a tombstone's.
absl::StatusOr<absl::flat_hash_map<Fingerprint, bool>> FingerprintsOf(
    const DedupConfig& dedup, absl::Span<const std::string> parts) {
  if (!dedup.enabled()) return BadData("the connector has no dedup.id, so its messages have no ID");
  // An envelope's own ID is one part, which is a list.
  const bool is_list = dedup.id.size() == 1 && dedup.id[0].root() == Selector::Root::kIdentity &&
                       parts.size() > 1 && parts.size() <= kMostIdParts;
  if (parts.size() != dedup.id.size() && !is_list)
    return BadData("dedup.id has ", Counted(std::ssize(dedup.id), "part"),
                   ", so give as many IDs, in its order");
  if (std::ranges::any_of(parts, &std::string::empty)) return BadData("an ID cannot be empty");
  Arena arena;
  absl::flat_hash_map<Fingerprint, bool> all;
  for (const std::vector<Value>& reading : ReadingsOf(parts, arena)) {
    const Value list = Value::Array(reading);
    for (const bool is_tombstone : {false, true})
      all[FingerprintOfParts(is_list ? absl::MakeConstSpan(&list, 1) : reading, is_tombstone)] =
          is_tombstone;
  }
  return all;
}

class Tracer {
 public:
  Tracer(const ConnectorConfig& config, absl::flat_hash_map<Fingerprint, bool> wanted)
      : config_(config), wanted_(std::move(wanted)), message_id_(config.dedup.id) {}

  absl::Status ReadLedger(const LedgerState& state, LedgerView& ledger, History* history) {
    std::vector<Partition> partitions;
    partitions.reserve(state.partitions.size());
    for (const Ownership& stored : state.partitions)
      partitions.push_back(stored.position.partition);
    RETURN_IF_ERROR(ledger.ForEachDeadLetter([&](const DeadLetter& letter) {
      if (history != nullptr) history->AddLetter(letter);
      if (Found* found = Note(letter.fingerprint, letter.partition, letter.offset)) {
        found->shown.timestamp_ms = letter.timestamp_ms;
        found->shown.reason = letter.reason;
        found->has_letter = true;
      }
      return absl::OkStatus();
    }));
    return ledger.ForEachChunk(partitions, [&](const ChunkRef& chunk, const auto& deliveries) {
      for (const Delivery& delivery : deliveries) {
        if (Found* found = Note(delivery.fingerprint, chunk.partition, delivery.offset))
          found->delivered_ms = found->shown.timestamp_ms = delivery.time_ms;
      }
      return absl::OkStatus();
    });
  }

  absl::StatusOr<bool> ReadTopics(const TraceRequest& request, Cluster& cluster, History& history) {
    std::vector<Partition> readable;
    for (const PartitionHistory& partition : history.partitions()) {
      if (partition.is_readable) readable.push_back(partition.position.partition);
    }
    ASSIGN_OR_RETURN(const Offsets starts, Locate(*request.since, readable, cluster));
    ASSIGN_OR_RETURN(const Offsets ends, cluster.OffsetsAt(readable, Edge::kReadable));
    std::vector<Range> ranges;
    for (PartitionHistory& partition : history.partitions()) {
      const Partition& name = partition.position.partition;
      if (partition.is_readable) partition.first = starts.at(name);
      ranges.push_back(
          {name, partition.first, partition.is_readable ? ends.at(name) : partition.first});
    }
    std::vector<int64_t> times_ms(ranges.size());
    int shown_percent = -1;
    const auto take = [&](absl::Span<const Arrival> arrivals, double share) {
      if (const auto percent = static_cast<int>(100 * share);
          percent != std::exchange(shown_percent, percent))
        request.progress(absl::StrCat("reading the topics: ", percent, "%"));
      const int64_t now_ms = absl::ToUnixMillis(absl::Now());
      for (const Arrival& arrival : arrivals) {
        AdvanceTime(times_ms[arrival.slot], arrival.record, now_ms);
        Take(arrival, times_ms[arrival.slot], history.partitions()[arrival.slot]);
      }
      return absl::OkStatus();
    };
    return ScanTopics(config_, ranges, take, absl::Now() + request.reading_time);
  }

  // Gives each record that the topics have shown its fate.
  void Judge(History& history, bool has_read_all) {
    history.OnScanned();
    std::map<std::pair<std::string_view, uint32_t>, std::vector<std::pair<Copy, Found*>>> messages;
    for (auto& [key, found] : found_) {
      const std::optional<uint32_t> slot = history.SlotOf(found.shown.partition);
      if (!slot) continue;
      auto& copies = messages[{std::get<2>(key), history[*slot].scope}];
      const Offset offset = found.shown.offset;
      if (found.delivered_ms)
        copies.push_back(
            {{*slot, offset, *found.delivered_ms, *found.delivered_ms, 0, true}, &found});
      // No two copies count as alike, since it matters here which one has won.
      if (found.fate && found.fate != Fate::kAhead)
        copies.push_back({{*slot, offset, found.shown.timestamp_ms, found.time_ms, copies.size(),
                           false, *found.fate},
                          &found});
    }
    for (const auto& [message, pairs] : messages) {
      std::vector<Copy> copies;
      for (const auto& [copy, found] : pairs) copies.push_back(copy);
      if (!copies.empty())
        JudgeCopies(absl::MakeSpan(copies), has_read_all && !is_cut_short_, history);
      for (size_t i = 0; i < copies.size(); ++i) {
        if (!copies[i].is_entry) pairs[i].second->fate = copies[i].fate;
      }
      for (const auto& [copy, found] : pairs) found->winner = WinnerOver(*found, pairs);
    }
    history.Settle();
  }

  Trace Finish(const History* history, std::string gap) {
    Trace trace = {.gap = is_cut_short_ ? absl::StrCat("only the first ", kMostCopiesTraced,
                                                       " copies are shown")
                                        : std::move(gap)};
    for (auto& [key, found] : found_) {
      const std::optional<uint32_t> slot =
          history != nullptr ? history->SlotOf(found.shown.partition) : std::nullopt;
      Conclude(found, slot ? &(*history)[*slot] : nullptr,
               slot && history->scope_of(*slot).is_accounted);
      trace.copies.push_back(found.shown);
    }
    std::ranges::stable_sort(trace.copies, {}, &TracedCopy::timestamp_ms);
    return trace;
  }

 private:
  struct Found {
    TracedCopy shown;
    std::optional<int64_t> delivered_ms;
    bool has_letter = false;
    bool is_filtered = false;
    std::optional<Fate> fate;  // It has one if it was read and not filtered.
    int64_t time_ms = 0;
    uint64_t body = 0;
    const Found* winner = nullptr;
  };

  // Returns null for another message.
  Found* Note(const std::optional<Fingerprint>& id, const Partition& partition, Offset offset) {
    const auto wanted = id ? wanted_.find(*id) : wanted_.end();
    if (wanted == wanted_.end()) return nullptr;
    const std::tuple key(partition, offset, wanted->first.view());
    if (found_.size() >= kMostCopiesTraced && !found_.contains(key)) {
      is_cut_short_ = true;
      return nullptr;
    }
    Found& found = found_[key];
    found.shown.partition = partition;
    found.shown.offset = offset;
    found.shown.is_tombstone = wanted->second;
    return &found;
  }

  void Take(const Arrival& arrival, int64_t time_ms, PartitionHistory& partition) {
    const Record& record = arrival.record.as_read();
    const bool is_filtered = arrival.verdict == Verdict::kFiltered;
    const bool is_ahead = Before(record.offset) >= partition.position.next;
    if (!is_ahead && partition.records++ == 0) partition.first_timestamp_ms = record.timestamp_ms;
    partition.filtered += static_cast<int>(is_filtered && !is_ahead);
    std::optional<Fingerprint> id = arrival.id;
    // A worker does not ask a filtered record for its ID.
    if (is_filtered && !id) {
      if (const auto own = message_id_.Of(record)) id = *own;
    }
    Found* found = Note(id, *record.partition, record.offset);
    if (found == nullptr) return;
    found->shown.is_in_topic = true;
    found->shown.timestamp_ms = record.timestamp_ms;
    found->time_ms = std::max(time_ms, record.timestamp_ms);
    found->body = absl::HashOf(record.value_bytes);
    found->is_filtered = is_filtered;
    if (is_ahead) {
      found->fate = Fate::kAhead;
    } else if (found->has_letter) {
      found->fate = Fate::kLettered;
    } else if (!is_filtered) {
      found->fate = arrival.reason.empty() ? Fate::kPresumed : Fate::kRefused;
    }
  }

  // Returns the delivery that is nearest in time, and preferably not later.
  static const Found* WinnerOver(const Found& loser,
                                 absl::Span<const std::pair<Copy, Found*>> all) {
    const Found* best = nullptr;
    const auto rank = [&](const Found* one) {
      const double ahead_ms = static_cast<double>(one->shown.timestamp_ms) -
                              static_cast<double>(loser.shown.timestamp_ms);
      const bool is_behind =
          one->shown.partition == loser.shown.partition && one->shown.offset > loser.shown.offset;
      return std::tuple(is_behind, ahead_ms > 0, std::abs(ahead_ms));
    };
    for (const auto& [copy, found] : all) {
      const bool has_won =
          found->delivered_ms || found->fate == Fate::kPresumed || found->fate == Fate::kLikely;
      if (has_won && found != &loser && (best == nullptr || rank(found) < rank(best))) best = found;
    }
    return best;
  }

  void Conclude(Found& found, const PartitionHistory* partition, bool is_accounted) const {
    TracedCopy& shown = found.shown;
    const auto conclude = [&](std::string_view outcome, std::string_view reason = "") {
      shown.outcome = outcome;
      shown.reason = reason;
    };
    if (found.delivered_ms && partition != nullptr &&
        partition->position.replays.mended_letters() > 0)
      return conclude("written",
                      "perhaps with a mended value, as some letters of its partition were");
    if (found.delivered_ms)
      return conclude("written", config_.compact_by.empty()
                                     ? ""
                                     : "or compaction replaced it by a newer record");
    if (found.has_letter) return conclude("rejected", std::string(shown.reason));
    if (found.fate == Fate::kAhead) return conclude("pending");
    if (found.is_filtered) return conclude("filtered");
    const Found* winner = found.winner;
    const bool follows_winner = winner != nullptr && (winner->shown.partition != shown.partition ||
                                                      winner->shown.offset < shown.offset);
    const bool is_dropped = found.fate == Fate::kSureDuplicate || found.fate == Fate::kDuplicate ||
                            (found.fate == Fate::kRefused && follows_winner);
    if (partition->position.counts.read() < partition->records)
      return conclude("unknown", "it may never have been read, as after a later start or a reset");
    // In another partition it may have come first, and been a letter that is now purged.
    const bool may_be_purged = found.fate != Fate::kSureDuplicate &&
                               partition->position.counts.rejected > partition->all_letters;
    if (is_dropped && (winner->delivered_ms || (is_accounted && !may_be_purged))) {
      shown.winner = {winner->shown.partition, winner->shown.offset};
      if (winner->shown.is_in_topic) shown.differs = winner->body != found.body;
      return conclude("duplicate", may_be_purged ? "or a dead letter that was purged" : "");
    }
    if (found.fate == Fate::kPresumed && is_accounted && config_.compact_by.empty())
      return conclude("written");
    conclude("unknown", partition->position.counts.rejected > partition->all_letters
                            ? "it may have been a dead letter that was purged"
                            : "its ID has expired, and the ledger's counts do not settle it");
  }

  const ConnectorConfig& config_;
  const absl::flat_hash_map<Fingerprint, bool> wanted_;
  MessageId message_id_;
  std::map<std::tuple<Partition, Offset, std::string_view>, Found> found_;
  bool is_cut_short_ = false;
};

}  // namespace

absl::StatusOr<std::optional<LogPlace>> ParseSince(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text == "0") return std::nullopt;
  if (const absl::StatusOr<absl::Duration> ago =
          config::ParseDuration(text, {}, absl::Hours(24 * 365 * 100));
      ago.ok()) {
    if (*ago == absl::ZeroDuration()) return std::nullopt;
    return LogPlace{.kind = LogPlace::Kind::kTime,
                    .time = std::max(absl::Now() - *ago, absl::UnixEpoch())};
  }
  const absl::StatusOr<LogPlace> place = LogPlace::Parse(text);
  if (place.ok() &&
      (place->kind == LogPlace::Kind::kEarliest || place->kind == LogPlace::Kind::kTime))
    return *place;
  return BadData(
      Quoted(text),
      " is not a duration such as 24h, a time such as 2026-03-01T00:00:00Z, or earliest");
}

absl::StatusOr<Trace> TraceMessage(const ConnectorConfig& config, const TraceRequest& request,
                                   LedgerView& ledger, Cluster& cluster) {
  ASSIGN_OR_RETURN(auto wanted, FingerprintsOf(config.dedup, request.id));
  Tracer tracer(config, std::move(wanted));
  request.progress("reading the ledger");
  ASSIGN_OR_RETURN(const std::optional<LedgerState> stored, ledger.Read());
  if (stored) RETURN_IF_ERROR(CheckRecipe(stored->recipe, config.dedup.recipe()));
  const LedgerState state = stored.value_or(LedgerState());
  absl::StatusOr<History> history = Unavailable("");
  if (request.since) history = History::Of(config, state, cluster);
  if (stored) RETURN_IF_ERROR(tracer.ReadLedger(state, ledger, history.ok() ? &*history : nullptr));
  if (!request.since) return tracer.Finish(nullptr, "");

  // What the ledger has shown is worth having even while Kafka is down.
  const absl::StatusOr<bool> has_read_all =
      history.ok() ? tracer.ReadTopics(request, cluster, *history) : history.status();
  std::string gap;
  if (!has_read_all.ok()) {
    gap = absl::StrCat("the topics could not be read: ", has_read_all.status().message());
  } else if (!*has_read_all) {
    gap =
        absl::StrCat("the topics were read for only ", absl::FormatDuration(request.reading_time));
  }
  if (history.ok()) tracer.Judge(*history, gap.empty());
  return tracer.Finish(history.ok() ? &*history : nullptr, std::move(gap));
}

}  // namespace oncesink::audit
