// The part of Repair that serves dead letters.

#include <algorithm>

#include "connector/repair/repair.h"
#include "sinks/planned/plan.h"

namespace oncesink {
namespace {

// They are stored again with each commit of their partition.
constexpr size_t kMostRuns = 1000;
constexpr size_t kLettersPerPurge = 5000;

bool WasReadAgain(const DeadLetter& letter, const Position& position) {
  return letter.rejected_ms <= position.replays.reread_ms &&
         Before(letter.offset) >= position.replays.reread_from;
}

// With `alone` it gets a run of its own, so that the letters around it stay out.
void AddToRuns(const DeadLetter& letter, bool alone, std::vector<ReplayQueue::Run>& runs) {
  const auto run = std::ranges::find_if(runs, [&](const ReplayQueue::Run& known) {
    return known.topic_id == letter.topic_id && (!alone || known.until == Before(letter.offset));
  });
  if (run != runs.end()) {
    run->until = After(letter.offset);
  } else {
    runs.push_back({letter.topic_id, Before(letter.offset), After(letter.offset)});
  }
}

// Without it, its request would get another key, or its ID would not be remembered.
absl::Status CheckNoneInDoubt(absl::Span<const LetterRef> letters, const Lease& lease) {
  for (const Position& position : lease.positions) {
    if (!position.has_replays()) continue;
    const Position stand_in = StandInFor(position);
    ASSIGN_OR_RETURN(const std::vector<planned::PlanEntry> plan, planned::UnpackPlan(stand_in));
    for (const planned::PlanEntry& entry : plan) {
      const bool may_be_sent = entry.mark == planned::PlanEntry::Mark::kPlanned ||
                               entry.mark == planned::PlanEntry::Mark::kDelivered;
      if (!may_be_sent ||
          !std::ranges::binary_search(
              letters, LetterRef{position.partition, entry.offset, stand_in.topic_id}))
        continue;
      return NeedsOperator(
          position.partition, ":", entry.offset,
          " is being replayed, and may have been sent. Let a worker finish that; or stop the "
          "connector, and give up the requests in doubt with: oncesink ledger replan FILE");
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool LetterChoice::Covers(const DeadLetter& letter) const {
  const auto found = runs.find(letter.partition);
  return found != runs.end() &&
         std::ranges::any_of(found->second, [&](const ReplayQueue::Run& run) {
           return run.topic_id == letter.topic_id && run.from <= Before(letter.offset) &&
                  Before(letter.offset) < run.until;
         });
}

absl::StatusOr<LetterChoice> Repair::ChooseLetters(std::vector<RecordPlace> places) {
  LetterChoice choice;
  std::ranges::sort(places);
  std::vector<RecordPlace> missing = places;
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, ledger_.Read());
  const absl::Time now = clock_.Wall();
  RETURN_IF_ERROR(ledger_.ForEachDeadLetter([&](const DeadLetter& letter) {
    const RecordPlace place = {letter.partition, letter.offset};
    const Ownership* stored = state ? state->Find(letter.partition) : nullptr;
    if (stored == nullptr || (!places.empty() && !std::ranges::binary_search(places, place)))
      return absl::OkStatus();
    std::erase(missing, place);
    AddToRuns(letter, !places.empty(), choice.runs[letter.partition]);
    ++choice.count;
    if (config_.dedup.enabled() &&
        now - absl::FromUnixMillis(letter.rejected_ms) >= config_.dedup.ttl) {
      ++choice.past_ttl;
    } else if (WasReadAgain(letter, stored->position)) {
      ++choice.read_again;
    }
    return absl::OkStatus();
  }));
  if (missing.empty()) return choice;
  return BadData(missing[0].partition, ":", missing[0].offset,
                 " is not a dead letter; they are listed by: oncesink dead-letters list FILE");
}

absl::Status Repair::Replay(const LetterChoice& choice) {
  for (const auto& [partition, runs] : choice.runs) {
    if (config_.Reads(partition.topic)) continue;
    return BadData(
        "the connector no longer reads topic ", partition.topic,
        ", so nobody would replay its letters; add it again, or choose others with --record");
  }
  return Amend([&](const Lease& lease) -> absl::StatusOr<LedgerUpdate> {
    LedgerUpdate update;
    for (const auto& [partition, runs] : choice.runs) {
      Position position = *lease.Find(partition);
      ReplayQueue& queue = position.replays;
      ++queue.rounds;
      for (ReplayQueue::Run run : runs) {
        run.round = queue.rounds;
        queue.runs.push_back(std::move(run));
      }
      if (queue.runs.size() > kMostRuns)
        return BadData("at most ", kMostRuns, " ranges of letters may wait in ", partition,
                       "; let a worker replay those first");
      update.moves.push_back({position.next, position});
    }
    return update;
  });
}

absl::Status Repair::Purge(const LetterChoice& choice) {
  for (LetterRef from;;) {
    LedgerUpdate update;
    RETURN_IF_ERROR(ledger_.ScanDeadLetters(from, [&](const DeadLetter& letter) {
      if (choice.Covers(letter)) update.dropped_letters.push_back(letter.ref());
      return update.dropped_letters.size() < kLettersPerPurge;
    }));
    if (update.dropped_letters.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(Amend([&](const Lease& lease) -> absl::StatusOr<LedgerUpdate> {
      RETURN_IF_ERROR(CheckNoneInDoubt(update.dropped_letters, lease));
      return update;
    }));
    if (update.dropped_letters.size() < kLettersPerPurge) return absl::OkStatus();
    from = update.dropped_letters.back();
  }
}

}  // namespace oncesink
