#include "connector/task/task.h"

#include <algorithm>

#include "base/secrets.h"
#include "base/text.h"

namespace oncesink {
namespace {

constexpr absl::Duration kLongestWait = absl::Milliseconds(50);
constexpr absl::Duration kLongestIdleWait = absl::Milliseconds(500);
constexpr absl::Duration kGoOnAfterStop = absl::Seconds(1);
// A broker takes 4,096 bytes by default.
constexpr size_t kLongestStopNote = 2000;

}  // namespace

Task::Task(const ConnectorConfig& config, const TaskIdentity& identity, const TaskIo& io)
    : context_(config, identity, io),
      state_(std::in_place_type<StandbyState>, context_, /*is_joining=*/true),
      job_(io.lanes.front().executor) {}

bool Task::Step() {
  if (result_) return false;
  bool acted = context_.fatal.ok() && FollowKafka();
  if (const std::optional<absl::Status> status = job_.Take()) {
    FinishCall(*status);
    acted = true;
  }
  if (!context_.pipeline.is_idle()) acted |= FollowBatches();
  if (!job_.running() && context_.pipeline.is_idle()) acted |= StartCall();
  if (!context_.progress.reading_from || context_.goal.is_stopping()) return acted;
  Intake& intake = context_.intake;
  acted |= intake.Fill();
  if (!intake.pause().message().empty()) context_.NoteOutage(intake.pause());
  return acted;
}

void Task::Stop() {
  if (!context_.goal.is_stopping())
    context_.goal.deadline = context_.io.clock.Steady() + kGoOnAfterStop;
}

absl::Duration Task::patience() const {
  // Records, rebalances and finished calls all end the wait, and an idle task has no short timers.
  const bool is_idle = context_.poller.is_quiet() && context_.intake.empty() &&
                       context_.intake.pause().ok() && !context_.progress.replayed &&
                       !std::holds_alternative<ClaimingState>(state_);
  if (is_idle) return kLongestIdleWait;
  const auto* running = std::get_if<RunningState>(&state_);
  if (running == nullptr || job_.running()) return kLongestWait;
  return std::min(running->TimeUntilDue(), kLongestWait);
}

bool Task::FollowKafka() {
  const Membership::News news = context_.membership.Poll();
  context_.fatal.Update(news.failure);
  if (news.has_metadata) {
    const std::shared_ptr<const Metadata>& metadata = context_.poller.latest();
    if (context_.goal.first_metadata == nullptr) context_.goal.first_metadata = metadata;
    context_.progress.lag.OnEnds(metadata->log.ends, context_.io.clock.Wall());
    if (auto* running = std::get_if<RunningState>(&state_)) running->OnMetadata();
  }
  return news.has_metadata || news.was_rebalanced;
}

void Task::TakeUpAssignment() {
  Membership& membership = context_.membership;
  membership.AcknowledgeChange();
  StandbyState::PutOffFollowing(context_);
  context_.progress = {.given_at = context_.io.clock.Steady()};
  context_.intake.Start({});
  const std::string_view reason = membership.standby_reason();
  if (reason != std::exchange(standby_reason_, reason) && !reason.empty())
    context_.log.Info(reason);
  const bool has_scopes = !membership.assignment().scopes.empty();
  context_.io.spare_windows.OnAssignment(!std::holds_alternative<StandbyState>(state_), has_scopes,
                                         context_.io.clock.Steady());
  if (!has_scopes) {
    state_.emplace<StandbyState>(context_, /*is_joining=*/reason.empty());
    context_.outage.Interrupt();
  } else {
    state_.emplace<ClaimingState>(context_);
  }
}

// The task is running, and stays so until its last batch has landed.
bool Task::FollowBatches() {
  RunningState& running = std::get<RunningState>(state_);
  const bool goes_on = context_.fatal.ok() && !context_.membership.has_changed();
  if (!goes_on) context_.pipeline.Abandon();
  bool acted = running.FollowBatches();
  if (const absl::Status failure = context_.pipeline.TakeFailure(); !failure.ok()) {
    Enter(running.OnFailure(failure));
    return true;
  }
  if (goes_on && !context_.pipeline.is_idle()) acted |= running.StartBatch();
  return acted;
}

// Returns whether it has started a call or a batch, or has left.
bool Task::StartCall() {
  std::optional<SinkCall> call;
  if (auto* running = std::get_if<RunningState>(&state_)) call = running->DueFlush();
  if (!call && context_.membership.has_changed()) TakeUpAssignment();
  auto* running = std::get_if<RunningState>(&state_);
  const bool is_stopping = context_.goal.is_stopping();
  if (!call && running != nullptr) call = running->OwedCall();
  if (!call && context_.fatal.ok() && (running != nullptr || !is_stopping))
    call = std::visit([](auto& state) { return state.NextCall(); }, state_);
  if (!call && context_.fatal.ok() && !is_stopping) call = DueForgetting();
  if (call) {
    after_job_ = std::move(call->then);
    job_.Start(std::move(call->run));
    return true;
  }
  if (running != nullptr && context_.fatal.ok() && running->StartBatch()) return true;
  if (context_.fatal.ok() && !is_stopping) return false;
  Leave();
  return true;
}

std::optional<SinkCall> Task::DueForgetting() {
  SpareWindows& spare = context_.io.spare_windows;
  if (!spare.is_due_to_forget(context_.io.clock.Steady())) return std::nullopt;
  const std::shared_ptr<const Metadata> metadata = context_.poller.latest();
  if (metadata == nullptr) return std::nullopt;
  const auto run = [&spare, metadata] {
    spare.Forget(metadata->topics);
    return absl::OkStatus();
  };
  return SinkCall{run, [](const absl::Status& /*status*/) { return NextState::kSame; }};
}

void Task::FinishCall(const absl::Status& status) {
  context_.window_status = context_.windows.status();
  Enter(after_job_(status));
}

void Task::Enter(NextState next) {
  switch (next) {
    case NextState::kSame:
      return;
    case NextState::kClaiming:
      state_.emplace<ClaimingState>(context_);
      return;
    case NextState::kRunning:
      state_.emplace<RunningState>(context_);
      return;
  }
}

void Task::Leave() {
  auto* running = std::get_if<RunningState>(&state_);
  if (!context_.fatal.ok()) {
    const StopNote note = {
        absl::ToUnixMillis(context_.io.clock.Wall()),
        Printable(Redact(context_.config.Explain(context_.fatal)), kLongestStopNote)};
    context_.io.group.LeaveNote(
        note, running != nullptr ? context_.committer.stored_positions() : std::vector<Position>());
  } else if (running != nullptr) {
    running->MirrorOffsets();
  }
  context_.progress.reading_from.reset();
  context_.membership.Leave().IgnoreError();
  context_.intake.Start({});
  result_ = context_.fatal;
}

TaskStatus::State Task::ReportedState() const {
  using enum TaskStatus::State;
  if (result_) return kStopped;
  if (context_.outage.is_ongoing() || !context_.poller.problem().empty()) return kRetrying;
  if (const auto* standby = std::get_if<StandbyState>(&state_))
    return standby->is_joining() ? kStarting : kStandby;
  if (const auto* claiming = std::get_if<ClaimingState>(&state_))
    return claiming->is_loading() ? kLoading : kStarting;
  return kRunning;
}

TaskStatus Task::status() const {
  const Outage& outage = context_.outage;
  TaskStatus status = {
      .state = ReportedState(),
      .problem = outage.is_ongoing() ? outage.last_warning() : context_.poller.problem(),
      .counters = context_.counters,
      .window = context_.window_status};
  const SpareWindows& spare = context_.io.spare_windows;
  if (spare.is_followed_through(context_.io.lanes.front().sink.ledger()))
    status.window += spare.status();
  const auto* standby = std::get_if<StandbyState>(&state_);
  if (standby != nullptr && !standby->is_joining()) {
    status.lag = Lag();
  } else {
    status.lag =
        context_.progress.lag.lag(context_.intake.oldest_timestamp(), context_.io.clock.Wall());
  }
  return status;
}

}  // namespace oncesink
