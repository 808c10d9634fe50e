#include "sinks/redis/markers.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/hash.h"
#include "base/text.h"
#include "idempotency/ledger/redis_ledger.h"

namespace oncesink::redis_sink {
namespace {

constexpr uint64_t kStepStateVersion = 1;
constexpr size_t kMarkersPerRead = 2048;
constexpr size_t kMostPartitionsNamed = 16;

}  // namespace

absl::StatusOr<StepState> StepState::Of(const Position& position) {
  if (position.sink_state.empty()) return StepState();
  ByteReader in(position.sink_state);
  if (in.Varint() != kStepStateVersion)
    return NeedsOperator("the ledger's state for ", position.partition,
                         " is of another sink, or of a later oncesink");
  // A braced list is evaluated in order.
  StepState state = {std::string(in.Sized()), in.SignedVarint(), in.Varint() != 0,
                     in.SignedVarint(), std::string(in.Sized())};
  if (in.ok() && !in.has_more()) return state;
  return NeedsOperator("the ledger's state for ", position.partition, " is damaged; restore it");
}

std::string StepState::Pack() const {
  std::string packed;
  AppendVarint(kStepStateVersion, packed);
  AppendSized(series, packed);
  AppendSignedVarint(step, packed);
  AppendVarint(is_open ? 1 : 0, packed);
  AppendSignedVarint(total, packed);
  AppendSized(anomaly, packed);
  return packed;
}

Markers::Markers(redis::Cluster& cluster, const LedgerConfig& ledger)
    : cluster_(cluster), root_(RedisLedger::RootOf(ledger)) {}

std::string Markers::KeyOf(redis::Slot slot) const {
  return absl::StrCat(root_, "marker:{", redis::TagFor(slot), "}");
}

absl::Status Markers::ForEachMarker(
    std::string_view command,
    absl::FunctionRef<absl::Status(redis::Slot, const redis::Reply&)> visit) {
  // Each read takes slots from all over, so that every node has a share of it.
  constexpr size_t kReads = redis::kSlots / kMarkersPerRead;
  for (size_t first = 0; first < kReads; ++first) {
    redis::Cluster::Work work;
    for (size_t slot = first; slot < redis::kSlots; slot += kReads)
      work.Add({command, KeyOf(static_cast<redis::Slot>(slot))});
    ASSIGN_OR_RETURN(const std::vector<redis::Reply> replies, cluster_.Run(work));
    for (size_t i = 0; i < replies.size(); ++i) RETURN_IF_ERROR(visit(work.slots[i], replies[i]));
  }
  return absl::OkStatus();
}

absl::Status Markers::Read(BySeries& partitions) {
  return ForEachMarker("HGETALL", [&](redis::Slot slot, const redis::Reply& pairs) -> absl::Status {
    for (size_t i = 0; i + 1 < pairs.items.size(); i += 2) {
      const auto found = partitions.find(pairs.items[i].text);
      if (found == partitions.end()) continue;
      auto& [position, state, known, in_open_step] = found->second;
      const std::pair<std::string_view, std::string_view> numbers =
          absl::StrSplit(pairs.items[i + 1].text, ' ');
      int64_t step = 0;
      if (!absl::SimpleAtoi(numbers.first, &known.counts[slot]) ||
          !absl::SimpleAtoi(numbers.second, &step))
        return NeedsOperator("the marker ", KeyOf(slot), " is damaged; delete it");
      known.total += known.counts[slot];
      known.last_step = std::max(known.last_step, step);
      in_open_step += static_cast<int>(state.is_open && step == state.step);
    }
    return absl::OkStatus();
  });
}

// An operator accepts one state of the markers, so that a later loss stops the connector again.
absl::Status Markers::Judge(BySeries& partitions, bool is_owner) {
  const std::string key = root_ + "accepted";
  std::vector<std::string> tokens;
  std::vector<std::string> all_problems;
  for (auto& [series, audited] : partitions) {
    const auto& [position, state, known, in_open_step] = audited;
    std::vector<std::string> problems;
    if (const int64_t lost = state.total - (known.total - in_open_step); lost > 0) {
      problems.push_back(absl::StrCat("Redis Cluster has lost ", Counted(lost, "step"), " of ",
                                      position->partition, " that its slots had confirmed"));
    }
    if (is_owner && known.last_step > state.step) {
      problems.push_back(absl::StrCat("the ledger has lost steps of ", position->partition,
                                      ", whose records would be written again"));
    }
    if (!state.anomaly.empty()) problems.push_back(state.anomaly);
    if (problems.empty()) continue;
    const std::string token = ShortHash(
        absl::StrCat(series, " ", state.step, " ", state.total, " ", absl::StrJoin(problems, " ")));
    redis::Cluster::Work ask;
    ask.Add({"SISMEMBER", key, token});
    ASSIGN_OR_RETURN(const std::vector<redis::Reply> answer, cluster_.Run(ask));
    if (answer[0].number == 1) {
      audited.known.accepted_anomaly = state.anomaly;
      continue;
    }
    all_problems.append_range(problems);
    tokens.push_back(token);
    // The message must stay short, and the next start names the rest.
    if (tokens.size() == kMostPartitionsNamed) break;
  }
  if (tokens.empty()) return absl::OkStatus();
  std::ranges::sort(all_problems);
  return NeedsOperator(absl::StrJoin(all_problems, "; "),
                       "; mend the data, then run in Redis: SADD ", key, " ",
                       absl::StrJoin(tokens, " "));
}

absl::Status Markers::Audit(const Lease& lease) {
  if (std::exchange(token_, lease.token) != lease.token) Forget();
  BySeries partitions;
  for (const Position& position : lease.positions) {
    ASSIGN_OR_RETURN(const StepState state, StepState::Of(position));
    const auto known = known_.find(state.series);
    if (!state.series.empty() &&
        (known == known_.end() ||
         (!state.anomaly.empty() && state.anomaly != known->second.accepted_anomaly)))
      partitions[state.series] = {&position, state};
  }
  if (partitions.empty()) return absl::OkStatus();
  ++audits_;
  RETURN_IF_ERROR(Read(partitions));
  RETURN_IF_ERROR(Judge(partitions, /*is_owner=*/true));
  for (auto& [series, audited] : partitions) known_[series] = std::move(audited.known);
  return absl::OkStatus();
}

// Markers only grow, so newer steps can hide a loss here, but cannot make one up.
absl::Status Markers::AuditBesideWorkers(const LedgerState& state) {
  BySeries partitions;
  for (const Ownership& stored : state.partitions) {
    ASSIGN_OR_RETURN(const StepState own, StepState::Of(stored.position));
    if (!own.series.empty()) partitions[own.series] = {&stored.position, own};
  }
  RETURN_IF_ERROR(Read(partitions));
  return Judge(partitions, /*is_owner=*/false);
}

absl::Status Markers::DeleteAll() {
  Forget();
  redis::Cluster::Work work;
  work.Add({"UNLINK", root_ + "accepted"});
  RETURN_IF_ERROR(cluster_.Run(work).status());
  return ForEachMarker("UNLINK", [](redis::Slot, const redis::Reply&) { return absl::OkStatus(); });
}

}  // namespace oncesink::redis_sink
