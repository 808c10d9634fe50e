#include "connector/repair/repair.h"

#include <algorithm>

#include "base/bytes.h"
#include "connector/identity.h"
#include "connector/source/log_places.h"
#include "sinks/planned/plan.h"

namespace oncesink {
namespace {

constexpr int kAttempts = 5;
constexpr absl::Duration kReadTimeout = absl::Seconds(30);
const SystemClock kSystemClock;

absl::Status Contested() {
  return NeedsOperator("running workers keep taking the ledger back; stop them and try again");
}

absl::Status CheckDirection(const ResetStep& step, const ResetRequest& request) {
  if (!step.goes_back() || request.redeliver || request.keep_ids) return absl::OkStatus();
  return BadData(step.from.partition, " would go back from ", step.from.next, " to ", step.to,
                 "; add --redeliver to deliver those records again, or --keep-ids to drop those "
                 "whose IDs are still remembered");
}

absl::StatusOr<Record> ReadFirst(Reader& reader, const Position& from) {
  RETURN_IF_ERROR(reader.Start({from}));
  Reader::Event event;
  for (const absl::Time deadline = absl::Now() + kReadTimeout; absl::Now() < deadline;) {
    RETURN_IF_ERROR(reader.Next(event));
    if (event.kind == Reader::Event::Kind::kRecord) return event.record;
    if (event.kind == Reader::Event::Kind::kCaughtUp)
      return BadData(from.partition, " has no record left to read");
    absl::SleepFor(absl::Milliseconds(5));
  }
  return Unavailable("Kafka did not send the record");
}

int64_t CountPlanned(const Position& position) {
  const absl::StatusOr<std::vector<planned::PlanEntry>> plan = planned::UnpackPlan(position);
  return plan.ok() ? std::ranges::count(*plan, planned::PlanEntry::Mark::kPlanned,
                                        &planned::PlanEntry::mark)
                   : Distance(position.next, UnfinishedEnd(position));
}

// A sink with a state of its own tells a repeat by its plan, and not by the record. So this fails
// if a record before `end` may have taken effect, and is about to be taken out of the plan.
absl::Status CheckNotBegun(const Position& position, NextOffset end) {
  if (position.sink_state.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<planned::PlanEntry> plan, planned::UnpackPlan(position));
  for (const planned::PlanEntry& entry : plan) {
    if (Before(entry.offset) < end &&
        (entry.mark == planned::Mark::kPlanned || entry.mark == planned::Mark::kDelivered))
      return NeedsOperator("record ", position.partition, ":", entry.offset,
                           " may have taken effect already, and could then do so twice; mend what "
                           "holds the connector up, let it pass that record, and pause it");
  }
  return absl::OkStatus();
}

// Returns false for a damaged plan, of which nothing is known but that its keys must not come
// again.
bool GiveUpPlan(Position& position) {
  if (planned::StartOverIf(position, [](const planned::PlanEntry&) { return true; }).ok())
    return true;
  position.plan.clear();
  return false;
}

// The dead letters from there on stay, though their records may now be delivered. They lose their
// marks, unless requests for them are in doubt.
void NoteRereading(Position& position, absl::Time now) {
  ReplayQueue& replays = position.replays;
  replays.reread_from =
      replays.reread_ms == 0 ? position.next : std::min(replays.reread_from, position.next);
  replays.reread_ms = absl::ToUnixMillis(now);
  for (ReplayQueue::Run& run : absl::MakeSpan(replays.runs).subspan(replays.plan.empty() ? 0 : 1)) {
    if (run.topic_id == position.topic_id) run.until = std::min(run.until, position.next);
  }
  std::erase_if(replays.runs, [](const ReplayQueue::Run& run) { return run.until <= run.from; });
}

}  // namespace

Repair::Repair(const ConnectorConfig& config, Cluster& cluster, Ledger& ledger)
    : Repair(config, cluster, ledger, kSystemClock, NewIdentity("repair")) {}

absl::StatusOr<LedgerState> Repair::RequireLedger() {
  ASSIGN_OR_RETURN(std::optional<LedgerState> state, ledger_.Read());
  if (!state)
    return NeedsOperator(
        "there is no ledger yet; the connector's start key chooses where it begins");
  return *std::move(state);
}

// Every partition, since a change to one alters the window of its whole scope.
absl::StatusOr<Lease> Repair::ClaimAll(bool forget_ids) {
  ASSIGN_OR_RETURN(const LedgerState state, RequireLedger());
  ClaimRequest request = {.recipe = forget_ids ? config_.dedup.recipe() : state.recipe,
                          .owner = identity_.owner,
                          .token = ShortHash(Unique()),
                          .forget_ids = forget_ids};
  for (const Ownership& stored : state.partitions) request.partitions.push_back(stored.position);
  // Where claims take several steps, a worker's may come between.
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<Lease> lease = ledger_.Claim(request);
    if (OutcomeOf(lease.status()) != Outcome::kFenced) return lease;
    if (attempt == kAttempts) return Contested();
  }
}

// A worker may claim again before the write, which then has to start over.
absl::Status Repair::Amend(absl::FunctionRef<absl::StatusOr<LedgerUpdate>(const Lease&)> make) {
  for (int attempt = 1;; ++attempt) {
    ASSIGN_OR_RETURN(const Lease lease, ClaimAll(/*forget_ids=*/false));
    ASSIGN_OR_RETURN(LedgerUpdate update, make(lease));
    // The write must fail if any scope has a new owner, who may have loaded the old chunks.
    for (const Position& position : lease.positions) {
      const auto moves = [&](const LedgerUpdate::Move& move) {
        return move.to.partition == position.partition;
      };
      if (std::ranges::none_of(update.moves, moves))
        update.moves.push_back({position.next, position});
    }
    absl::Status status = ledger_.Write(lease, update);
    if (OutcomeOf(status) != Outcome::kFenced) return status;
    if (attempt == kAttempts) return Contested();
  }
}

absl::Status Repair::ForgetIds() { return ClaimAll(/*forget_ids=*/true).status(); }

absl::StatusOr<int64_t> Repair::CountInDoubt() {
  ASSIGN_OR_RETURN(const LedgerState state, RequireLedger());
  int64_t count = 0;
  for (const Ownership& stored : state.partitions) {
    count += CountPlanned(stored.position);
    if (stored.position.has_replays()) count += CountPlanned(StandInFor(stored.position));
  }
  return count;
}

absl::Status Repair::Replan() {
  return Amend([](const Lease& lease) {
    LedgerUpdate update;
    for (Position position : lease.positions) {
      if (!GiveUpPlan(position)) ++position.generation;
      if (position.has_replays()) {
        Position stand_in = StandInFor(position);
        if (!GiveUpPlan(stand_in)) position.replays.runs.front().round = ++position.replays.rounds;
        position.replays.plan = stand_in.plan;
      }
      update.moves.push_back({position.next, position});
    }
    return update;
  });
}

absl::StatusOr<std::vector<ResetStep>> Repair::PlanReset(const ResetRequest& request) {
  ASSIGN_OR_RETURN(const LedgerState state, RequireLedger());
  ASSIGN_OR_RETURN(const std::vector<std::string> names, WantedTopics(config_, cluster_));
  ASSIGN_OR_RETURN(const std::vector<Topic> topics, cluster_.Describe(names));
  std::vector<Partition> chosen = PartitionsOf(topics);
  std::erase_if(chosen, [&](const Partition& partition) {
    return partition.topic != request.topic.value_or(partition.topic) ||
           partition.index != request.partition.value_or(partition.index) ||
           state.Find(partition) == nullptr;
  });
  if (chosen.empty())
    return BadData("none of the connector's partitions matches ", request.topic.value_or("*"), ":",
                   request.partition ? absl::StrCat(*request.partition) : "*",
                   "; they are listed by: oncesink status FILE");
  if (request.to.kind == LogPlace::Kind::kOffset && chosen.size() > 1) {
    return BadData("an offset belongs to one partition; add --topic and --partition");
  }

  ASSIGN_OR_RETURN(const Offsets earliest, cluster_.OffsetsAt(chosen, Edge::kEarliest));
  ASSIGN_OR_RETURN(const Offsets targets, LocateInLog(request.to, chosen, cluster_));
  std::vector<ResetStep> plan;
  for (const auto& [partition, to] : targets) {
    const Position& from = state.Find(partition)->position;
    plan.push_back({from, to, TopicIdOf(partition, topics), IsRecreated(from, topics),
                    Distance(from.next, earliest.at(partition))});
    RETURN_IF_ERROR(CheckDirection(plan.back(), request));
  }
  return plan;
}

absl::Status Repair::Reset(const ResetRequest& request, absl::Span<const ResetStep> plan) {
  return Amend([&](const Lease& lease) -> absl::StatusOr<LedgerUpdate> {
    LedgerUpdate update;
    for (ResetStep step : plan) {
      // Workers have gone on since the plan was shown.
      step.from = *lease.Find(step.from.partition);
      step.recreated &= step.from.topic_id != step.topic_id;
      const bool overtaken = step.goes_back() && !request.redeliver && !request.keep_ids;
      if (overtaken && request.to.kind == LogPlace::Kind::kLatest) continue;
      RETURN_IF_ERROR(CheckDirection(step, request));

      if (step.goes_back() && !request.redeliver)
        RETURN_IF_ERROR(CheckNotBegun(step.from, UnfinishedEnd(step.from)));

      Position to = step.from;
      to.topic_id = step.topic_id;
      to.next = step.to;
      to.leader_epoch = kNoLeaderEpoch;
      // Or every record that is read again would count as delivered at the newest one's time.
      if (step.goes_back() || step.recreated) to.time_ms = 0;
      if (step.goes_back()) NoteRereading(to, clock_.Wall());
      if (request.redeliver && step.goes_back()) {
        ++to.generation;
        RETURN_IF_ERROR(ForgetFrom(to.partition, to.next, update));
      }
      // Records that the plan has never seen would come before it, or it is of another log.
      if (step.goes_back() || step.recreated) to.plan.clear();
      RETURN_IF_ERROR(FitPlan(to));
      update.moves.push_back({step.from.next, std::move(to)});
    }
    return update;
  });
}

// To a position that has moved forward, and to a log that may have been cut back.
absl::Status Repair::FitPlan(Position& position) {
  if (!HasUnfinished(position)) {
    position.plan.clear();
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Offsets ends, cluster_.OffsetsAt({position.partition}, Edge::kEnd));
  ASSIGN_OR_RETURN(std::vector<planned::PlanEntry> entries, planned::UnpackPlan(position));
  std::erase_if(entries, [&](const planned::PlanEntry& entry) {
    return Before(entry.offset) >= ends.at(position.partition);
  });
  position.plan = planned::PackPlan(entries);
  // What is left of a request is another request.
  return planned::StartOverIf(position, [&](const planned::PlanEntry& entry) {
    return Before(entry.first) < position.next;
  });
}

absl::Status Repair::ForgetFrom(const Partition& partition, NextOffset from, LedgerUpdate& update) {
  return ledger_.ForEachChunk({partition}, [&](const ChunkRef& chunk, auto deliveries) {
    const auto is_forgotten = [&](const Delivery& one) { return Before(one.offset) >= from; };
    if (std::erase_if(deliveries, is_forgotten) == 0) return absl::OkStatus();
    update.dropped_chunks.push_back(chunk);
    if (deliveries.empty()) return absl::OkStatus();
    // Under a new ID, so that no worker keeps its cached copy.
    const ChunkId id{LoadBigEndian<int64_t>(StableHash(Unique()).data())};
    update.new_chunks.push_back({{id, partition, chunk.committed_ms}, Pack(deliveries)});
    return absl::OkStatus();
  });
}

absl::Status Repair::CheckRetired() {
  ASSIGN_OR_RETURN(const Cluster::Members members, cluster_.CountMembers(config_.group));
  if (members.workers + members.others == 0) return absl::OkStatus();
  return NeedsOperator("group ", config_.group,
                       " still has members; stop the connector on every worker first. "
                       "One that was killed counts until its session times out");
}

absl::Status Repair::AwaitRetired() {
  const absl::Time deadline = absl::Now() + absl::Seconds(10);
  absl::Status status = CheckRetired();
  for (; absl::IsFailedPrecondition(status) && absl::Now() < deadline; status = CheckRetired())
    absl::SleepFor(absl::Milliseconds(100));
  return status;
}

absl::Status Repair::DeleteLedger() {
  RETURN_IF_ERROR(CheckRetired());
  return ledger_.Delete();
}

absl::Status Repair::SkipRecord(const RecordPlace& place, Reader& reader) {
  const auto& [partition, offset] = place;
  ASSIGN_OR_RETURN(const LedgerState state, RequireLedger());
  const Ownership* stored = state.Find(partition);
  if (stored == nullptr) return BadData("the ledger has no partition ", partition);
  ASSIGN_OR_RETURN(const std::vector<Topic> topics, cluster_.Describe({partition.topic}));
  RETURN_IF_ERROR(CheckAgainstLog({stored->position}, topics, cluster_));
  ASSIGN_OR_RETURN(const Record record, ReadFirst(reader, stored->position));
  if (record.offset != offset)
    return BadData("only the next record can be skipped, which is ", record.place());

  return Amend([&](const Lease& lease) -> absl::StatusOr<LedgerUpdate> {
    const Lease narrowed = {lease.token, {*lease.Find(partition)}};
    if (narrowed.positions[0].next > Before(offset))
      return BadData("a worker has passed ", record.place(), " meanwhile");
    RETURN_IF_ERROR(CheckNotBegun(narrowed.positions[0], After(offset)));
    const Arrival skipped = {
        .record = record, .verdict = Verdict::kRejected, .reason = "skipped by an operator"};
    const Batch batch = {.lease = narrowed, .clock = clock_, .arrivals = {&skipped, 1}};
    LedgerUpdate update = UpdateFor(batch, Judge(batch, {}));
    RETURN_IF_ERROR(FitPlan(update.moves.at(0).to));
    return update;
  });
}

}  // namespace oncesink
