#include "sinks/planned/step_sink.h"

#include <algorithm>

#include "absl/base/call_once.h"
#include "absl/synchronization/notification.h"
#include "base/backoff.h"
#include "idempotency/ledger/forwarding_ledger.h"
#include "idempotency/ledger/standalone_ledger.h"
#include "sinks/planned/fences.h"

namespace oncesink::planned {
namespace {

// A commit waits for it, and so does a stop.
constexpr absl::Duration kLongestPauseAfterTrouble = absl::Seconds(2);

// The plan points into the verdicts.
struct EncodedStep final : Encoded {
  explicit EncodedStep(const Verdicts& verdicts) : Encoded(verdicts), judged(verdicts) {}

  Verdicts judged;  // A step that is out of date is made again from these.
  std::optional<BatchPlan> plan;
  std::vector<size_t> planned;
  std::unique_ptr<Step> step;
  bool is_repeat = false;
};

class LedgerWithFences final : public ForwardingLedger {
 public:
  LedgerWithFences(Ledger& store, Fences& fences) : ForwardingLedger(store), fences_(fences) {}

  absl::Status Delete() override {
    RETURN_IF_ERROR(ForwardingLedger::Delete());
    return At("the ledger is deleted, but its fences are not", fences_.ShutAll());
  }

 private:
  Fences& fences_;
};

// A lost reply to a request that writes no record leaves nothing in doubt.
absl::Status AsOutage(const absl::Status& status) {
  return OutcomeOf(status) == Outcome::kReplyLost ? Unavailable(status.message()) : status;
}

class StepSink final : public Sink {
 public:
  StepSink(const StepStoreType& type, SinkContext context, std::shared_ptr<SinkEvents> events)
      : store_name_(type.name),
        context_(std::move(context)),
        events_(std::move(events)),
        standalone_(MakeStandaloneLedger(context_.ledger, context_.kafka, context_.log)),
        store_(type.make(context_, *events_)),
        fences_(*store_, type.fence_mark, context_.ledger),
        ledger_(standalone_->ledger(), fences_) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    absl::StatusOr<std::vector<std::string>> notes = store_->Check(topics);
    RETURN_IF_ERROR(AsOutage(notes.status()));
    RETURN_IF_ERROR(standalone_->CheckAccess(context_.only_checking));
    return notes;
  }

  Ledger& ledger() override { return ledger_; }

  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch,
                                                  const Verdicts& judged) override {
    auto encoded = std::make_unique<EncodedStep>(judged);
    RETURN_IF_ERROR(StartOver(batch, *encoded));
    for (size_t i = 0; i < batch.arrivals.size(); ++i) {
      if ((*encoded->plan)[i].mark == Mark::kPlanned) encoded->planned.push_back(i);
    }
    encoded->is_repeat = !encoded->planned.empty();
    // Whatever has stopped it here will do so again in Commit, which may ask the store.
    if (!encoded->is_repeat && !Fill(*encoded, /*may_ask=*/false).ok())
      RETURN_IF_ERROR(StartOver(batch, *encoded));
    encoded->is_foreseeable =
        encoded->step != nullptr && std::ranges::none_of(batch.lease.positions, HasUnfinished);
    return encoded;
  }

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& any) override {
    auto& encoded = static_cast<EncodedStep&>(any);
    interrupted_.WaitForNotificationWithTimeout(std::min(retry_at_, batch.deadline) -
                                                batch.clock.Steady());
    Attempt attempt = {batch.lease};
    const bool is_late = batch.clock.Steady() >= batch.deadline;
    if (is_late && !encoded.is_repeat) RETURN_IF_ERROR(StartOver(batch, encoded));
    if (!is_late) RETURN_IF_ERROR(AsOutage(Prepare(batch, encoded, attempt)));
    if (!attempt.states.empty()) {
      RETURN_IF_ERROR(StorePlan(batch, encoded, attempt));
      Send(encoded, attempt, batch.clock);
    }
    return StoreOutcomes(batch, encoded, attempt, is_late);
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& position) override {
    absl::StatusOr<std::string> text = store_->Preview(record, position);
    RETURN_IF_ERROR(AsOutage(text.status()));
    return text;
  }

  void Interrupt() override {
    absl::call_once(interruption_, [this] { interrupted_.Notify(); });
    store_->Interrupt();
    standalone_->Interrupt();
  }

 private:
  // What one commit has done so far.
  struct Attempt {
    Lease lease;                    // It is as the ledger has it now.
    std::vector<StepState> states;  // There are none if there is nothing to send.
    bool is_fenced = true;
    LedgerUpdate plan_update;
    absl::Duration stored_at;
    absl::Status trouble;
  };

  static absl::Status StartOver(const Batch& batch, EncodedStep& encoded) {
    encoded.step.reset();
    encoded.planned.clear();
    if (encoded.plan) encoded.verdicts = encoded.judged;
    ASSIGN_OR_RETURN(encoded.plan, BatchPlan::Of(batch, encoded.verdicts));
    return absl::OkStatus();
  }

  // Puts the open writes into a new step, as far as they fit.
  absl::Status Fill(EncodedStep& encoded, bool may_ask) {
    BatchPlan& plan = *encoded.plan;
    Verdicts& verdicts = encoded.verdicts;
    encoded.step = store_->Begin(plan.batch(), may_ask);
    for (size_t i = 0; i < verdicts.size(); ++i) {
      if (!verdicts.is_write(i) || plan[i].mark != Mark::kOpen) continue;
      plan.batch().PrefetchAfter(i);
      const absl::StatusOr<Step::Fit> fit =
          plan.AwaitsEarlierCopy(i) ? Step::Fit::kFull : encoded.step->Add(i, verdicts);
      if (!fit.ok()) {
        if (!IsBadData(fit.status())) return fit.status();
        plan.Reject(i, fit.status().message());
      } else if (*fit == Step::Fit::kAdded) {
        plan[i].mark = Mark::kPlanned;
        // To a reset each is a request of its own, since the rest can be repeated without it.
        plan[i].first = plan.batch().record(i).offset;
        encoded.planned.push_back(i);
      } else if (*fit == Step::Fit::kIgnored) {
        verdicts.Ignore(i);
      } else {
        verdicts.EndBefore(i);
      }
    }
    return absl::OkStatus();
  }

  // Even a step that only rejects must be made for the store as it is now.
  absl::Status BringUpToDate(const Batch& batch, EncodedStep& encoded) {
    if (encoded.step != nullptr) {
      ASSIGN_OR_RETURN(const bool is_current, encoded.step->IsCurrent());
      if (is_current) return absl::OkStatus();
    }
    RETURN_IF_ERROR(StartOver(batch, encoded));
    return Fill(encoded, /*may_ask=*/true);
  }

  // Does all that comes before the plan is stored. It changes no record in the store.
  absl::Status Prepare(const Batch& batch, EncodedStep& encoded, Attempt& attempt) {
    if (!encoded.is_repeat) RETURN_IF_ERROR(BringUpToDate(batch, encoded));
    if (encoded.planned.empty()) return absl::OkStatus();
    std::vector<StepState> states;
    std::vector<std::string> notes;
    for (const Position& position : batch.lease.positions) {
      ASSIGN_OR_RETURN(states.emplace_back(), StepState::Of(position, store_name_));
      notes.push_back(states.back().note);
    }
    ASSIGN_OR_RETURN(const std::string fence,
                     fences_.Take(batch.lease.token, states, batch.clock.Wall()));
    if (encoded.is_repeat) {
      RETURN_IF_ERROR(Resume(encoded, states, absl::MakeSpan(notes)));
    } else {
      RETURN_IF_ERROR(encoded.step->Note(*encoded.plan, absl::MakeSpan(notes)));
    }
    const absl::StatusOr<bool> is_fenced = encoded.step->OpenFence(fence);
    if (!is_fenced.ok()) fences_.Retire();
    ASSIGN_OR_RETURN(attempt.is_fenced, is_fenced);

    std::vector<bool> has_records(states.size());
    for (const size_t i : encoded.planned) has_records[batch.arrivals[i].slot] = true;
    for (size_t slot = 0; slot < states.size(); ++slot) {
      if (has_records[slot])
        states[slot] = {store_name_, states[slot].attempts + 1, fence, std::move(notes[slot])};
    }
    attempt.states = std::move(states);
    return absl::OkStatus();
  }

  absl::Status Resume(EncodedStep& encoded, absl::Span<const StepState> states, Notes notes) {
    const Batch& batch = encoded.plan->batch();
    for (const size_t i : encoded.planned) {
      if (states[batch.arrivals[i].slot].attempts == 0)
        return NeedsOperator("record ", batch.record(i).place(),
                             " was planned by another sink; let that one deliver it, or give its "
                             "plan up with: oncesink ledger replan FILE");
    }
    ASSIGN_OR_RETURN(
        encoded.step,
        ledger_.UnlessReplaced(batch.lease, store_->Resume(*encoded.plan, encoded.planned, notes)));
    events_->Add("repeat");
    return absl::OkStatus();
  }

  static std::vector<Position> PositionsFrom(size_t first, const BatchPlan& plan,
                                             const Attempt& attempt) {
    std::vector<Position> positions = plan.PositionsToStore(first);
    for (size_t slot = 0; slot < attempt.states.size(); ++slot) {
      if (attempt.states[slot].attempts > 0)
        positions[slot].sink_state = attempt.states[slot].Pack();
    }
    return positions;
  }

  absl::Status StorePlan(const Batch& batch, const EncodedStep& encoded, Attempt& attempt) {
    Verdicts none = encoded.verdicts;
    none.EndBefore(0);
    attempt.lease.positions = PositionsFrom(0, *encoded.plan, attempt);
    attempt.plan_update = UpdateFor(batch, none, attempt.lease.positions);
    attempt.stored_at = batch.clock.Steady();
    absl::Status status = ledger_.Write(batch.lease, attempt.plan_update);
    if (status.ok()) return status;
    // If the ledger does not have this fence, no successor will remove it.
    fences_.Retire();
    if (OutcomeOf(status) == Outcome::kFenced)
      fences_.Take(batch.lease.token, {}, batch.clock.Wall()).IgnoreError();
    return status;
  }

  void Send(EncodedStep& encoded, Attempt& attempt, const Clock& clock) {
    attempt.trouble = encoded.step->Send(*encoded.plan);
    if (OutcomeOf(attempt.trouble) == Outcome::kReplyLost) fences_.Retire();
    if (attempt.trouble.ok()) {
      failures_ = 0;
    } else {
      retry_at_ =
          clock.Steady() + Backoff(++failures_, kLongestPauseAfterTrouble, attempt.lease.token);
    }
  }

  absl::StatusOr<Committed> StoreOutcomes(const Batch& batch, EncodedStep& encoded,
                                          Attempt& attempt, bool is_late) {
    Verdicts& verdicts = encoded.verdicts;
    std::optional<Delay> delay;
    if (const size_t settled = encoded.plan->CountSettled();
        settled < verdicts.size() || !attempt.trouble.ok()) {
      verdicts.EndBefore(settled);
      delay = {AsOutage(attempt.trouble), is_late};
    }
    LedgerUpdate update = UpdateFor(batch.Under(attempt.lease), verdicts,
                                    PositionsFrom(verdicts.size(), *encoded.plan, attempt));
    if (!update.moves.empty()) {
      if (const absl::Status status = ledger_.Write(attempt.lease, update); !status.ok())
        return OnOutcomesLost(status, batch, encoded, attempt);
    }
    // The task must also learn of the positions that only the first write has changed.
    for (LedgerUpdate::Move& move : attempt.plan_update.moves) {
      const auto is_its = [&](const LedgerUpdate::Move& later) {
        return later.to.partition == move.to.partition;
      };
      if (std::ranges::none_of(update.moves, is_its)) update.moves.push_back(std::move(move));
    }
    return Committed{std::move(verdicts), std::move(update), std::move(delay)};
  }

  // Returns whether someone has repeated or settled the step that this lease has stored.
  absl::StatusOr<bool> IsTakenUp(const Lease& lease) {
    ASSIGN_OR_RETURN(const std::optional<LedgerState> state, ledger_.Read());
    return std::ranges::any_of(lease.positions, [&](const Position& ours) {
      const Ownership* stored = state ? state->Find(ours.partition) : nullptr;
      return stored == nullptr || stored->position.plan != ours.plan ||
             stored->position.replays.plan != ours.replays.plan ||
             stored->position.sink_state != ours.sink_state;
    });
  }

  absl::Status OnOutcomesLost(const absl::Status& cause, const Batch& batch, EncodedStep& encoded,
                              const Attempt& attempt) {
    if (attempt.is_fenced) return cause;
    const absl::Duration since_stored = batch.clock.Steady() - attempt.stored_at;
    const bool is_taken_up =
        IsTakenUp(attempt.lease).value_or(OutcomeOf(cause) == Outcome::kFenced);
    if (!encoded.step->MayHaveComeLate(since_stored, is_taken_up)) return cause;
    absl::Status doubt =
        NeedsOperator("this worker has no fence, and has sent the records from ",
                      batch.record(encoded.planned.front()).place(), " to ",
                      batch.record(encoded.planned.back()).place(),
                      " after another may have taken over (", cause.message(),
                      "). They may have taken effect twice; find out with: oncesink verify FILE");
    // A failure of another kind may hide that someone else is the owner now.
    const absl::Status owner = ledger_.CheckOwner(attempt.lease);
    if (OutcomeOf(cause) == Outcome::kFenced || OutcomeOf(owner) == Outcome::kFenced) return doubt;
    if (!owner.ok()) context_.log.Error(doubt.message());
    return cause;
  }

  const std::string store_name_;
  const SinkContext context_;
  const std::shared_ptr<SinkEvents> events_;
  const std::unique_ptr<StandaloneLedger> standalone_;
  const std::unique_ptr<StepStore> store_;
  Fences fences_;
  LedgerWithFences ledger_;
  int failures_ = 0;
  absl::Duration retry_at_ = -absl::InfiniteDuration();
  absl::once_flag interruption_;
  absl::Notification interrupted_;
};

}  // namespace

SinkConfig StepSinkConfig(StepStoreType type) {
  auto events = std::make_shared<SinkEvents>();
  events->Add("repeat", 0);
  return {.make =
              [type = std::move(type), events](const SinkContext& context) {
                return std::make_unique<StepSink>(type, context, events);
              },
          .ledger_sql = StandaloneLedgerSql,
          .has_standalone_ledger = true,
          .unfinished = ListPlanned,
          .events = events};
}

}  // namespace oncesink::planned
