#include "connector/worker/connector_supervisor.h"

namespace oncesink {
namespace {

using cluster::Target;

// How long a hung sink may hold up the end of a connector.
constexpr absl::Duration kInterruptAfter = absl::Seconds(5);
constexpr absl::Duration kRateInterval = absl::Seconds(1);

RunState RunStateOf(TaskStatus::State state) {
  switch (state) {
    case TaskStatus::State::kStandby:
      return RunState::kStandby;
    case TaskStatus::State::kRunning:
    case TaskStatus::State::kStopped:  // Some task has left, and the others are about to.
      return RunState::kRunning;
    case TaskStatus::State::kLoading:
      return RunState::kLoading;
    case TaskStatus::State::kStarting:
      return RunState::kStarting;
    case TaskStatus::State::kRetrying:
      return RunState::kRetrying;
  }
  std::unreachable();
}

}  // namespace

void ConnectorSupervisor::Reconcile(const cluster::DesiredConnectors::Entry* wanted,
                                    int64_t tasks_in_worker) {
  const Target target = wanted != nullptr ? wanted->target : Target::kStopped;
  if (wanted != nullptr && wanted->definition != definition_) must_restart_ = true;
  if (is_active() && running_->finished()) Collect();

  if (is_active()) {
    if (wanted == nullptr) End("");
    if (target != Target::kRunning) End(target == Target::kPaused ? "pausing" : "stopping");
    if (must_restart_) End("restarting");
  } else if (wanted != nullptr) {
    // A pause is a person's answer to a failure, and so is a restart.
    if (std::exchange(must_restart_, false) || target != Target::kRunning) failure_.reset();
    definition_ = wanted->definition;
    if (target == Target::kRunning && !has_failed() && !totals_at_idle_) Start(tasks_in_worker);
  }
  Report(target);
}

void ConnectorSupervisor::Start(int64_t tasks_in_worker) {
  if (!definition_->config.ok()) return Fail(std::string(definition_->config.status().message()));
  const ConnectorConfig& config = *definition_->config;
  absl::StatusOr<std::unique_ptr<Connector>> started =
      Connector::Start(config, until_idle_, tasks_in_worker, news_);
  if (!started.ok()) return Fail(config.Explain(started.status()));
  log_.Info("starting");
  running_ = *std::move(started);
}

void ConnectorSupervisor::End(std::string_view why) {
  if (!ending_since_) {
    if (!why.empty()) log_.Info(why);
    ending_since_ = clock_.Steady();
    running_->Stop();
  }
  if (clock_.Steady() - *ending_since_ > kInterruptAfter) running_->Interrupt();
}

void ConnectorSupervisor::Collect() {
  earlier_ += running_->status().counters;
  totals_at_idle_ = running_->totals_at_idle();
  if (const absl::Status failure = running_->failure(); !failure.ok())
    failure_ = running_->config().Explain(failure);
  running_.reset();
  ending_since_.reset();
}

void ConnectorSupervisor::Fail(std::string failure) {
  log_.Error("stopped: ", failure);
  failure_ = std::move(failure);
}

void ConnectorSupervisor::Report(Target target) {
  const TaskStatus status = is_active() ? running_->status() : TaskStatus();
  const bool had_trouble = report_.has_trouble();
  if (!is_active()) {
    report_.state = has_failed()                ? RunState::kFailed
                    : target == Target::kPaused ? RunState::kPaused
                                                : RunState::kStopped;
  } else {
    report_.state = ending_since_ && target == Target::kRunning ? RunState::kRestarting
                                                                : RunStateOf(status.state);
  }
  const std::string& problem = has_failed() ? *failure_ : status.problem;
  if (report_.has_trouble() && (problem != last_problem_ || !had_trouble)) {
    last_problem_ = problem;
    report_.last_error =
        Presentable(is_active() ? running_->config().Explain(Unavailable(problem)) : problem);
  }
  if (report_.has_trouble() && !had_trouble) report_.last_error_at = clock_.Wall();
  if (report_.has_trouble()) report_.last_error_until = clock_.Wall();
  report_.tasks =
      definition_ != nullptr && definition_->config.ok() ? definition_->config->tasks : 1;
  report_.lag = status.lag;
  report_.window = status.window;
  (report_.counters = earlier_) += status.counters;
  if (is_active() && running_->config().sink.events != nullptr)
    report_.sink_events = running_->config().sink.events->totals();
  MeasureRates();
}

void ConnectorSupervisor::MeasureRates() {
  const absl::Duration now = clock_.Steady();
  if (now - measured_at_ < kRateInterval) return;
  const double seconds = absl::ToDoubleSeconds(now - std::exchange(measured_at_, now));
  const Counts since =
      report_.counters.records - std::exchange(measured_, report_.counters.records);
  report_.read_rate = static_cast<double>(since.read()) / seconds;
  report_.duplicate_rate = static_cast<double>(since.duplicates) / seconds;
}

}  // namespace oncesink
