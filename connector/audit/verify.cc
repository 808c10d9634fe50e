#include "connector/audit/verify.h"

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "connector/audit/read_backs.h"
#include "connector/audit/record_sorter.h"
#include "sinks/verdicts.h"

namespace oncesink::audit {
namespace {

constexpr int kVerifyAttempts = 3;
constexpr size_t kMostNotes = 20;
constexpr int64_t kStepsPerProgress = 1 << 17;

// Returns whether more has happened to the position than commits.
bool WasRepaired(const Position& before, const Position& after) {
  constexpr int64_t kRounds = ReplayQueue::kMendedRounds;
  return after.next < before.next || after.topic_id != before.topic_id ||
         after.replays.rounds % kRounds != before.replays.rounds % kRounds ||
         after.replays.reread_ms != before.replays.reread_ms;
}

// One attempt. It is Fenced if the ledger was repaired meanwhile, which only a store with no
// snapshots lets it see.
class Verifier {
 public:
  Verifier(const ConnectorConfig& config, Cluster& cluster, const Progress& progress,
           ReadBack& sink, History history)
      : config_(config),
        cluster_(cluster),
        progress_(progress),
        sink_(sink),
        history_(std::move(history)),
        times_ms_(history_.partitions().size()) {}

  absl::StatusOr<Verification> Run() {
    RETURN_IF_ERROR(ReadLedger());
    RETURN_IF_ERROR(Read(history_.committed_ranges(), /*is_ahead=*/false));
    history_.OnScanned();
    RETURN_IF_ERROR(ReadWhatMayBeDelivered());
    RETURN_IF_ERROR(ReadSink());
    comparison_.OnScanned(absl::ToUnixMillis(absl::Now()));
    ASSIGN_OR_RETURN(const std::optional<LedgerState> after, sink_.ReadAfterScan());
    RETURN_IF_ERROR(ReadCommittedSince(after));

    Begin("judging copies", records_.size());
    RETURN_IF_ERROR(records_.JudgeInto(comparison_, [this] { Step(); }));
    history_.Settle();
    Begin("comparing", comparison_.size());
    ASSIGN_OR_RETURN(result_.findings,
                     comparison_.Finish(AllowancesBy(*after), [this] { Step(); }));
    AddNotes();
    result_.partitions = history_.names();
    return std::move(result_);
  }

 private:
  void Begin(std::string_view stage, int64_t steps) {
    stage_ = stage;
    steps_ = steps;
    steps_done_ = 0;
    progress_(stage);
  }

  void Step() {
    if (++steps_done_ % kStepsPerProgress != 0) return;
    progress_(steps_ > 0 ? absl::StrCat(stage_, ": ", 100 * steps_done_ / steps_, "%")
                         : absl::StrCat(stage_, ": ", steps_done_));
  }

  absl::Status ReadLedger() {
    Begin("reading the ledger", 0);
    RETURN_IF_ERROR(sink_.ledger().ForEachDeadLetter([&](const DeadLetter& letter) {
      history_.AddLetter(letter);
      return absl::OkStatus();
    }));
    return sink_.ledger().ForEachChunk(
        history_.names(), [&](const ChunkRef& chunk, const auto& deliveries) -> absl::Status {
          const uint32_t slot = *history_.SlotOf(chunk.partition);
          for (const Delivery& delivery : deliveries) {
            RETURN_IF_ERROR(records_.AddDelivery(slot, delivery));
            Step();
          }
          return absl::OkStatus();
        });
  }

  absl::Status Read(const std::vector<Range>& ranges, bool is_ahead) {
    read_until_.clear();
    for (const Range& range : ranges) read_until_.push_back(std::max(range.from, range.until));
    absl::Time shown_at;
    return ScanTopics(config_, ranges,
                      [&](absl::Span<const Arrival> arrivals, double share) {
                        if (!is_ahead && absl::Now() - shown_at > absl::Milliseconds(250)) {
                          shown_at = absl::Now();
                          progress_(absl::StrFormat("reading the topics: %.0f%%, %d records",
                                                    100 * share, result_.checked));
                        }
                        return Take(arrivals, is_ahead);
                      })
        .status();
  }

  // Reads on, to these ends.
  absl::Status ReadAhead(const Offsets& ends) {
    std::vector<Range> ranges;
    for (const PartitionHistory& partition : history_.partitions()) {
      const auto end = ends.find(partition.position.partition);
      const NextOffset from = read_until_[ranges.size()];
      ranges.push_back({partition.position.partition, from,
                        partition.is_readable && end != ends.end() ? end->second : from});
    }
    return Read(ranges, /*is_ahead=*/true);
  }

  // A reset may have gone back past delivered records. And compaction may have replaced a committed
  // record by one that is not committed yet.
  absl::Status ReadWhatMayBeDelivered() {
    std::vector<Partition> partitions;
    for (const PartitionHistory& partition : history_.partitions()) {
      if (partition.is_readable && (partition.was_read_again() || !config_.compact_by.empty()))
        partitions.push_back(partition.position.partition);
    }
    if (partitions.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Offsets ends, cluster_.OffsetsAt(partitions, Edge::kReadable));
    return ReadAhead(ends);
  }

  absl::Status ReadSink() {
    Begin("reading the sink", 0);
    std::set<std::string> topics;
    for (const Partition& partition : history_.names()) {
      if (config_.Reads(partition.topic)) topics.insert(partition.topic);
    }
    return sink_.Scan(config_.TopicsAtSink(std::vector(topics.begin(), topics.end())),
                      [this](const Effect& row, std::string_view label) {
                        Step();
                        return comparison_.AddFound(row, label);
                      });
  }

  // Workers have gone on while a store with no snapshots was read.
  absl::Status ReadCommittedSince(const std::optional<LedgerState>& after) {
    if (!after) return Fenced("the ledger was deleted");
    Offsets ends;
    for (const Ownership& stored : after->partitions) {
      const Position& position = stored.position;
      const std::optional<uint32_t> slot = history_.SlotOf(position.partition);
      if (!slot || WasRepaired(history_[*slot].position, position))
        return Fenced("the ledger was reset, replayed or rolled back, or has a new partition");
      ends[position.partition] = UnfinishedEnd(position);
    }
    return sink_.tables().empty() ? absl::OkStatus() : ReadAhead(ends);
  }

  // A letter that a reset or a replay may have delivered all the same needs its effects too.
  bool NeedsEffects(const Arrival& arrival, bool is_ahead) const {
    if (arrival.verdict != Verdict::kWrite || !arrival.reason.empty()) return false;
    const PartitionHistory& partition = history_[arrival.slot];
    const Offset offset = arrival.record.offset;
    return is_ahead || !partition.HasLetter(offset) || partition.position.has_replays() ||
           partition.WasReadAgain(offset);
  }

  absl::Status Take(absl::Span<const Arrival> arrivals, bool is_ahead) {
    writes_.clear();
    for (const Arrival& arrival : arrivals) {
      if (NeedsEffects(arrival, is_ahead)) writes_.push_back(&arrival.record);
    }
    expectations_.resize(std::max(expectations_.size(), writes_.size()));
    RETURN_IF_ERROR(sink_.Expect(writes_, absl::MakeSpan(expectations_).first(writes_.size())));

    const int64_t now_ms = absl::ToUnixMillis(absl::Now());
    const Expectation refused = {Expectation::Outcome::kRefused};
    size_t next = 0;
    for (const Arrival& arrival : arrivals) {
      const bool is_write = next < writes_.size() && writes_[next] == &arrival.record;
      AdvanceTime(times_ms_[arrival.slot], arrival.record, now_ms);
      RETURN_IF_ERROR(TakeOne(arrival, is_write ? expectations_[next++] : refused, is_ahead));
    }
    return absl::OkStatus();
  }

  absl::Status TakeOne(const Arrival& arrival, const Expectation& expectation, bool is_ahead) {
    using enum Expectation::Outcome;
    const Record& record = arrival.record;
    PartitionHistory& partition = history_.partitions()[arrival.slot];
    const bool is_filtered =
        arrival.verdict == Verdict::kFiltered || expectation.outcome == kIgnored;
    Fate fate = expectation.outcome == kRefused ? Fate::kRefused : Fate::kPresumed;
    if (is_ahead) {
      fate = Fate::kAhead;
    } else {
      const bool has_letter = partition.HasLetter(record.offset);
      if (has_letter) fate = partition.position.has_replays() ? Fate::kAhead : Fate::kLettered;
      if (partition.records++ == 0) partition.first_timestamp_ms = record.timestamp_ms;
      partition.filtered += static_cast<int>(is_filtered && !has_letter);
      ++result_.checked;
      result_.not_read_back += static_cast<int>(expectation.outcome == kUnknown);
    }
    if (is_filtered) return absl::OkStatus();
    return records_.AddRecord(
        arrival, fate, std::max(times_ms_[arrival.slot], record.timestamp_ms),
        expectation.outcome == kRefused ? "" : std::string_view(expectation.effects));
  }

  Comparison::Allowances AllowancesBy(const LedgerState& after) const {
    Comparison::Allowances allowances;
    int64_t mended = 0;
    for (const Ownership& stored : after.partitions) {
      allowances.written += stored.position.counts.written;
      mended += stored.position.replays.mended_letters();
    }
    const int64_t against_rules = history_.written_against_rules();
    allowances.strays = std::max(mended, against_rules);
    // A mended letter whose ID has expired may have made a good copy a duplicate.
    const auto has_expired_ids = [](const PartitionHistory& one) {
      return one.written > one.proved;
    };
    const bool may_hide_copies =
        config_.dedup.enabled() && std::ranges::any_of(history_.partitions(), has_expired_ids);
    allowances.strays_with_rows =
        may_hide_copies ? mended : std::max<int64_t>(mended - against_rules, 0);
    return allowances;
  }

  void AddNotes() {
    std::vector<std::string>& notes = result_.notes;
    for (const TableRules& table : sink_.tables()) {
      if (!table.blind_spot.empty())
        notes.push_back(absl::StrCat(table.name, ": ", table.blind_spot));
    }
    const bool only_counts = result_.not_read_back > 0 || !config_.sink.read_back;
    if (only_counts) {
      notes.push_back(absl::StrCat("the effects of ", result_.not_read_back,
                                   " records cannot be read back from this sink or mode, so only "
                                   "the ledger's counts of them were checked"));
    }
    if (const int64_t mended = history_.mended_letters(); mended > 0)
      notes.push_back(absl::StrCat(Counted(mended, "dead letter"),
                                   " took effect with a mended value, which no record explains and "
                                   "which a redelivery would undo"));
    if (comparison_.has_excused() && result_.findings.has_alarms())
      notes.emplace_back("the wrong row may be one that is listed as undecided, so look at both");
    if (const int64_t more = history_.written_against_rules() - history_.mended_letters(); more > 0)
      notes.push_back(
          absl::StrCat("today's config would not deliver ", more, " of the delivered records"));
    for (const PartitionHistory& partition : history_.partitions()) {
      const int64_t unaccounted = history_.Explain(partition, notes);
      if (only_counts) result_.findings.AddWithoutExample(Finding::kUndecided, unaccounted);
    }
    if (notes.size() <= kMostNotes) return;
    notes[kMostNotes] = absl::StrCat("and ", notes.size() - kMostNotes, " more notes");
    notes.resize(kMostNotes + 1);
  }

  const ConnectorConfig& config_;
  Cluster& cluster_;
  const Progress& progress_;
  ReadBack& sink_;
  History history_;
  RecordSorter records_{history_};
  Comparison comparison_{history_, sink_};
  Verification result_;

  std::vector<NextOffset> read_until_;  // These two are by slot.
  std::vector<int64_t> times_ms_;
  std::vector<const Record*> writes_;  // These two are of the records at hand.
  std::vector<Expectation> expectations_;
  std::string_view stage_;
  int64_t steps_ = 0;
  int64_t steps_done_ = 0;
};

}  // namespace

absl::StatusOr<Verification> Verify(const ConnectorConfig& config, Cluster& cluster,
                                    const Progress& progress) {
  for (int attempt = 1;; ++attempt) {
    const std::unique_ptr<ReadBack> sink = MakeReadBack(config);
    ASSIGN_OR_RETURN(const std::optional<LedgerState> state, sink->ledger().Read());
    if (!state) return NeedsOperator("there is no ledger yet, so nothing has been delivered");
    RETURN_IF_ERROR(CheckRecipe(state->recipe, config.dedup.recipe()));
    ASSIGN_OR_RETURN(History history, History::Of(config, *state, cluster));
    absl::StatusOr<Verification> result =
        Verifier(config, cluster, progress, *sink, std::move(history)).Run();
    if (OutcomeOf(result.status()) != Outcome::kFenced) return result;
    if (attempt == kVerifyAttempts)
      return Unavailable(result.status().message(), " during each check; run it again later");
  }
}

}  // namespace oncesink::audit
