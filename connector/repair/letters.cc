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

// A run may grow only past the letters that it is to take in. Returns false if there is no room.
bool AddToRuns(const DeadLetter& letter, bool may_grow, size_t room,
               std::vector<ReplayQueue::Run>& runs) {
  const auto last =
      std::ranges::find(runs.rbegin(), runs.rend(), letter.topic_id, &ReplayQueue::Run::topic_id);
  if (last != runs.rend() && may_grow) {
    last->until = After(letter.offset);
    return true;
  }
  if (runs.size() >= room) return false;
  runs.push_back({letter.topic_id, Before(letter.offset), After(letter.offset)});
  return true;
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
  return found != runs.end() && query.Matches(letter) &&
         std::ranges::any_of(found->second, [&](const ReplayQueue::Run& run) {
           return run.topic_id == letter.topic_id && run.from <= Before(letter.offset) &&
                  Before(letter.offset) < run.until;
         });
}

std::string LetterChoice::Risk() const {
  if (past_ttl + read_again == 0) return "";
  return absl::StrCat(
      past_ttl > 0 ? past_ttl : read_again,
      past_ttl > 0 ? " of the letters are older than dedup.ttl, so a copy that has landed since "
                     "may have been forgotten"
                   : " of the letters are from before a reset that has their records read again",
      ", and a replay could deliver them twice");
}

absl::Status Repair::NotALetter(const RecordPlace& place) {
  return BadData(place.partition, ":", place.offset,
                 " is not a dead letter; they are listed by: oncesink dead-letters list FILE");
}

absl::StatusOr<LetterChoice> Repair::ChooseLetters(const LetterQuery& query, Purpose purpose) {
  LetterChoice choice = {query};
  std::vector<RecordPlace> missing = query.places;
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, ledger_.Read());
  const absl::Time now = clock_.Wall();
  // By partition and topic ID: whether the last letter was chosen.
  std::map<std::pair<Partition, std::string>, bool> was_chosen;
  RETURN_IF_ERROR(ledger_.ForEachDeadLetter([&](const DeadLetter& letter) {
    const Ownership* stored = state ? state->Find(letter.partition) : nullptr;
    if (stored == nullptr) return absl::OkStatus();
    std::erase(missing, RecordPlace{letter.partition, letter.offset});
    bool& is_chosen = was_chosen[{letter.partition, letter.topic_id}];
    const bool follows_chosen = std::exchange(is_chosen, false);
    if (!query.Matches(letter)) return absl::OkStatus();
    const size_t waiting = purpose == Purpose::kReplay ? stored->position.replays.runs.size() : 0;
    is_chosen = AddToRuns(letter, follows_chosen || purpose == Purpose::kPurge,
                          std::max<size_t>(kMostRuns - waiting, 1), choice.runs[letter.partition]);
    ++(is_chosen ? choice.count : choice.left_over);
    if (!is_chosen) return absl::OkStatus();
    choice.newest_ms = std::max(choice.newest_ms, letter.rejected_ms);
    if (config_.dedup.enabled() &&
        now - absl::FromUnixMillis(letter.rejected_ms) >= config_.dedup.ttl) {
      ++choice.past_ttl;
    } else if (WasReadAgain(letter, stored->position)) {
      ++choice.read_again;
    }
    return absl::OkStatus();
  }));
  if (missing.empty()) return choice;
  return NotALetter(missing[0]);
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
    if (choice.mended) {
      const DeadLetter& letter = *choice.mended;
      RETURN_IF_ERROR(CheckNoneInDoubt({letter.ref()}, lease));
      // A worker may have replayed it since, and it must not come back.
      RETURN_IF_ERROR(PlanMending({letter.partition, letter.offset}, "").status());
      update.letters.push_back(letter);
    }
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
