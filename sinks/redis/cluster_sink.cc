#include "sinks/redis/cluster_sink.h"

#include <algorithm>
#include <future>

#include "absl/random/random.h"
#include "absl/strings/str_format.h"
#include "base/bytes.h"
#include "clients/redis/server_info.h"
#include "idempotency/ledger/standalone_ledger.h"
#include "sinks/planned/batch_plan.h"
#include "sinks/redis/cluster_ledger.h"
#include "sinks/redis/cluster_step.h"
#include "sinks/redis/rights.h"

namespace oncesink::redis_sink {
namespace {

using planned::BatchPlan;
using planned::Mark;

// Each objection may uncover another. After this many rounds, the step ends at the first.
constexpr int kFullClusterRehearsals = 3;

// The plan points into the verdicts.
struct StoredStep final : Encoded {
  using Encoded::Encoded;

  std::optional<BatchPlan> plan;
  std::vector<size_t> planned;  // These records are in the stored step.
};

ClusterStep::Place PlaceOf(const Batch& batch, size_t i) {
  return {batch.arrivals[i].slot, batch.record(i).offset};
}

std::string DescribePartial(const Batch& batch, absl::Span<const size_t> records,
                            const ClusterStep::Objections& objections) {
  const Record& first = batch.record(records.front());
  std::string more;
  if (records.size() > 1)
    more = absl::StrCat(", and of ", records.size() - 1, " more up to offset ",
                        batch.record(records.back()).offset);
  return Presentable(
      absl::StrCat("Redis refused a part of record ", first.place(), more,
                   ", which counts as written and is not whole (",
                   first.Conceal(objections.at(PlaceOf(batch, records.front())).reason), ")"));
}

absl::Status MovedToOtherSlots(const Record& record) {
  return NeedsOperator(
      "record ", record.place(),
      " may have been written already, and would now go to other keys. Keep the earlier keys and "
      "the earlier transform until it is delivered. Or write such records anew, which doubles any "
      "that did take effect, with: oncesink ledger replan FILE");
}

class ClusterSink final : public Sink {
 public:
  ClusterSink(std::shared_ptr<const Config> config, const SinkContext& context)
      : config_(std::move(config)),
        only_checking_(context.only_checking),
        store_(MakeStandaloneLedger(context.ledger, context.kafka, context.log)),
        cluster_(config_->server),
        markers_(cluster_, context.ledger),
        ledger_(store_->ledger(), cluster_, markers_) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    ASSIGN_OR_RETURN(const std::vector<redis::Connection*> nodes, cluster_.FindPrimaries());
    std::vector<std::string> notes;
    for (redis::Connection* node : nodes) {
      ASSIGN_OR_RETURN(const std::vector<std::string> own,
                       redis::Inspect(*node, config_->wait_replicas, /*is_cluster=*/true));
      notes.append_range(own);
      RETURN_IF_ERROR(CheckRights(*node, *config_, MarkerSamples(), topics, notes));
    }
    std::ranges::sort(notes);
    notes.erase(std::ranges::unique(notes).begin(), notes.end());
    RETURN_IF_ERROR(store_->CheckAccess(only_checking_));
    if (!only_checking_) return notes;
    ASSIGN_OR_RETURN(const std::optional<LedgerState> state, ledger_.Read());
    if (state) RETURN_IF_ERROR(markers_.AuditBesideWorkers(*state));
    return notes;
  }

  Ledger& ledger() override { return ledger_; }

  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch,
                                                  const Verdicts& judged) override {
    auto stored = std::make_unique<StoredStep>(judged);
    ASSIGN_OR_RETURN(stored->plan, BatchPlan::Of(batch, stored->verdicts));
    for (size_t i = 0; i < batch.arrivals.size(); ++i) {
      if ((*stored->plan)[i].mark == Mark::kPlanned) stored->planned.push_back(i);
    }
    stored->is_foreseeable = !stored->planned.empty() && !stored->plan->HasOpenWrites();
    return stored;
  }

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    auto& stored = static_cast<StoredStep&>(encoded);
    BatchPlan& plan = *stored.plan;
    Verdicts& verdicts = stored.verdicts;
    RETURN_IF_ERROR(ledger_.Audit(batch.lease));
    const bool is_started = std::exchange(started_for_, "") == NameOfStep(batch.lease);
    std::vector<StepState> states;
    for (const Position& position : batch.lease.positions) {
      ASSIGN_OR_RETURN(states.emplace_back(), StepState::Of(position));
      // The audit has found it accepted.
      states.back().anomaly.clear();
    }
    if (!stored.planned.empty()) {
      if (!is_started) {
        RETURN_IF_ERROR(
            ledger_.UnlessReplaced(batch.lease, StartAgain(plan, stored.planned, states)));
      }
      RETURN_IF_ERROR(Finish(plan, stored.planned, states));
    }

    const bool is_late = batch.clock.Steady() >= batch.deadline;
    const bool has_anomaly =
        std::ranges::any_of(states, [](const StepState& state) { return !state.anomaly.empty(); });
    std::future<redis::Cluster::Work> next;
    if (!is_late && !has_anomaly) {
      ASSIGN_OR_RETURN(const bool has_step, PlanNext(plan, states));
      if (has_step) next = std::async(std::launch::async, [&] { return Seal(states); });
    }
    std::optional<Delay> delay;
    if (const size_t settled = plan.CountSettled(); settled < verdicts.size()) {
      verdicts.EndBefore(settled);
      delay = {.is_final = is_late};
    }

    std::vector<Position> positions = plan.PositionsToStore();
    for (size_t slot = 0; slot < positions.size(); ++slot) {
      if (!states[slot].series.empty()) positions[slot].sink_state = states[slot].Pack();
    }
    LedgerUpdate update = UpdateFor(batch, verdicts, positions);
    if (!update.moves.empty()) RETURN_IF_ERROR(ledger_.Write(batch.lease, update));
    // The audit stops the connector, now and at each start.
    if (has_anomaly) RETURN_IF_ERROR(ledger_.Audit({batch.lease.token, positions}));
    // Redis works on it while the task judges the next batch.
    if (next.valid()) {
      cluster_.Start(next.get());
      started_for_ = NameOfStep({batch.lease.token, std::move(positions)});
    }
    return Committed{std::move(verdicts), std::move(update), std::move(delay)};
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) override {
    return PreviewCommands(*config_, record);
  }

  void Interrupt() override {
    cluster_.Interrupt();
    store_->Interrupt();
  }

 private:
  redis::Commands MarkerSamples() const {
    redis::Commands samples;
    const std::string_view key = samples.Keep(markers_.KeyOf(0));
    samples.Add({"HGETALL", key});
    for (const char* name : {"HGET", "SISMEMBER"}) samples.Add({name, key, "0"});
    samples.Add({"HSET", key, "0", "0"});
    samples.Add({"EVALSHA", "0", "1", key});
    samples.Add({"ASKING"});
    if (config_->wait_replicas > 0) samples.Add({"WAIT", "0", "0"});
    return samples;
  }

  // Only the lease that a step was stored under, and left, gives the same. After an audit the
  // step's replies are out of date, since a failover may have lost what they confirm.
  std::string NameOfStep(const Lease& lease) const {
    std::string name = absl::StrCat(markers_.audits(), " ", lease.token);
    for (const Position& position : lease.positions) AppendSized(position.sink_state, name);
    return name;
  }

  redis::Cluster::Work Seal(absl::Span<const StepState> states) {
    redis::Cluster::Work work = step_.Seal(markers_, states);
    work.wait_replicas = config_->wait_replicas;
    return work;
  }

  // This is for a step that was stored under an earlier lease.
  absl::Status StartAgain(const BatchPlan& plan, absl::Span<const size_t> planned,
                          absl::Span<const StepState> states) {
    step_.Clear();
    for (const size_t i : planned) {
      const Arrival& arrival = plan.batch().arrivals[i];
      if (!states[arrival.slot].is_open)
        return NeedsOperator("record ", arrival.record.place(),
                             " was planned by another sink; let that one deliver it, or give its "
                             "plan up with: oncesink ledger replan FILE");
      const absl::StatusOr<ClusterStep::Share> share = step_.Add(arrival.slot, arrival.record);
      if (!share.ok() || share->digest != plan[i].digest || !arrival.reason.empty())
        return MovedToOtherSlots(arrival.record);
    }
    cluster_.Start(Seal(states));
    return absl::OkStatus();
  }

  // Waits for the stored step, and enters what has become of its records.
  absl::Status Finish(BatchPlan& plan, absl::Span<const size_t> planned,
                      std::vector<StepState>& states) {
    const Batch& batch = plan.batch();
    ASSIGN_OR_RETURN(const std::vector<redis::Reply> replies, cluster_.Finish());
    ASSIGN_OR_RETURN(const ClusterStep::Objections objections,
                     step_.OnApplied(replies, markers_, states));
    std::map<uint32_t, std::vector<size_t>> partial;
    for (const size_t i : planned) {
      StepState& state = states[batch.arrivals[i].slot];
      if (std::exchange(state.is_open, false)) state.total = markers_.Of(state.series).total;
      const auto objection = objections.find(PlaceOf(batch, i));
      if (objection == objections.end()) {
        plan[i].mark = Mark::kDelivered;
      } else if (objection->second.is_partial) {
        // As a dead letter, or through a copy, its other commands would take effect again.
        plan[i].mark = Mark::kDelivered;
        partial[batch.arrivals[i].slot].push_back(i);
      } else if (i < plan.verdicts().size()) {
        plan.Reject(i, objection->second.reason);
      } else {
        plan[i].StartOver();
      }
    }
    for (const auto& [slot, records] : partial)
      states[slot].anomaly = DescribePartial(batch, records, objections);
    return absl::OkStatus();
  }

  // Puts the open writes before `end` into the step, as far as they fit. Returns whether a refusal
  // would do harm if it came only when the step is applied.
  bool Choose(size_t end, BatchPlan& plan, std::vector<size_t>& chosen) {
    Verdicts& verdicts = plan.verdicts();
    step_.Clear();
    chosen.clear();
    bool must_know_refusals = false;
    for (size_t i = 0; i < std::min(end, verdicts.size()); ++i) {
      must_know_refusals |= plan.MayYetBeWritten(i);
      if (!verdicts.is_write(i) || plan[i].mark != Mark::kOpen) continue;
      if (plan.AwaitsEarlierCopy(i)) break;
      plan.batch().PrefetchAfter(i);
      const absl::StatusOr<ClusterStep::Share> share =
          step_.Add(plan.batch().arrivals[i].slot, plan.batch().record(i));
      if (!share.ok()) {
        plan.Reject(i, share.status().message());
      } else if (share->is_empty) {
        verdicts.Ignore(i);
      } else {
        chosen.push_back(i);
        plan[i].digest = share->digest;
        must_know_refusals |= share->spans_slots || verdicts.RejectWouldHalt(i);
        if (share->fills_a_slot) break;
      }
    }
    return must_know_refusals;
  }

  // Rejects the chosen records that Redis would refuse. Returns the first of them, if any.
  absl::StatusOr<std::optional<size_t>> RejectRefused(absl::Span<const size_t> chosen,
                                                      bool only_first, BatchPlan& plan) {
    ASSIGN_OR_RETURN(const ClusterStep::Objections objections, step_.Rehearse(cluster_, markers_));
    std::optional<size_t> first;
    for (const size_t i : chosen) {
      const auto objection = objections.find(PlaceOf(plan.batch(), i));
      if (objection == objections.end() || i >= plan.verdicts().size()) continue;
      first = first.value_or(i);
      // A copy that takes this record's place was not in the rehearsal, so the rest may be wrong.
      const bool is_last = only_first || plan.verdicts().RejectAffectsLater(i);
      plan.Reject(i, objection->second.reason);
      if (is_last) break;
    }
    return first;
  }

  // Returns whether there is a next step, which is then in `step_`.
  absl::StatusOr<bool> PlanNext(BatchPlan& plan, std::vector<StepState>& states) {
    std::vector<size_t> chosen;
    size_t end = plan.verdicts().size();
    for (int round = 1; Choose(end, plan, chosen) && config_->needs_script(); ++round) {
      const bool only_first = round >= kFullClusterRehearsals;
      ASSIGN_OR_RETURN(const std::optional<size_t> first, RejectRefused(chosen, only_first, plan));
      if (!first) break;
      if (only_first) end = *first;
    }
    // A run of rejects may have ended the commit before some that were chosen.
    if (!chosen.empty() && chosen.back() >= plan.verdicts().size()) Choose(end, plan, chosen);

    std::vector<bool> has_new_step(states.size());
    for (const size_t i : chosen) {
      plan[i].mark = Mark::kPlanned;
      // Each is a request of its own to a reset, since the rest of a step can be repeated without
      // it.
      plan[i].first = plan.batch().record(i).offset;
      has_new_step[plan.batch().arrivals[i].slot] = true;
    }
    for (size_t slot = 0; slot < states.size(); ++slot) {
      if (has_new_step[slot]) Open(states[slot]);
    }
    return !chosen.empty();
  }

  // The markers may be ahead of the ledger, after a step that was given up or a loss that was
  // accepted.
  void Open(StepState& state) {
    if (state.series.empty())
      state.series = absl::StrFormat("%016x", absl::Uniform<uint64_t>(random_));
    const Markers::Known& known = markers_.Of(state.series);
    state.step = std::max(state.step, known.last_step) + 1;
    state.total = known.total;
    state.is_open = true;
  }

  const std::shared_ptr<const Config> config_;
  const bool only_checking_;
  const std::unique_ptr<StandaloneLedger> store_;
  redis::Cluster cluster_;
  Markers markers_;
  ClusterLedger ledger_;
  ClusterStep step_{*config_};
  std::string started_for_;  // It names the step that the cluster has been given.
  absl::BitGen random_;
};

}  // namespace

std::unique_ptr<Sink> MakeClusterSink(std::shared_ptr<const Config> config,
                                      const SinkContext& context) {
  return std::make_unique<ClusterSink>(std::move(config), context);
}

}  // namespace oncesink::redis_sink
