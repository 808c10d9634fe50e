#include "connector/worker/connector.h"

#include <deque>

#include "connector/errors/kafka_error_topic.h"
#include "connector/identity.h"
#include "connector/source/kafka_group.h"
#include "connector/source/kafka_reader.h"
#include "connector/source/log_places.h"
#include "connector/worker/idle_goal.h"
#include "record/formats/registry.h"

namespace oncesink {
namespace {

constexpr absl::Duration kIdleCheckInterval = absl::Milliseconds(20);
constexpr int kChecksWhileBehind = 12;  // One in so many.
constexpr absl::Duration kIdleRetryInterval = absl::Milliseconds(500);

}  // namespace

struct Connector::Runner {
  std::vector<std::unique_ptr<Sink>> sinks;  // One for each lane.
  std::unique_ptr<KafkaErrorTopic> error_topic;
  Wakeup wakeup;
};

Connector::Connector(const ConnectorConfig& config, Wakeup& news)
    : config_(config),
      news_(news),
      window_space_(config.dedup, config.ledger.name),
      statuses_(config.task_loops()) {}

absl::StatusOr<std::unique_ptr<Connector>> Connector::Start(const ConnectorConfig& config,
                                                            bool until_idle,
                                                            int64_t tasks_in_worker, Wakeup& news) {
  std::unique_ptr<Connector> self(new Connector(config, news));
  self->tasks_in_worker_ = tasks_in_worker;
  ASSIGN_OR_RETURN(self->cluster_, KafkaCluster::CreateOnSharedHandle(config.kafka));
  if (const absl::Status folder = self->window_space_.CheckFolder();
      config.dedup.enabled() && !folder.ok())
    Log(config.name).Warning(folder.message());
  if (config.registry) self->schemas_ = std::make_unique<Registry>(*config.registry);
  const auto tasks = static_cast<int>(config.task_loops());
  for (int i = 0; i < tasks; ++i) {
    Runner& runner = *self->runners_.emplace_back(std::make_unique<Runner>());
    for (int lane = 0; lane < config.lanes_per_task(); ++lane)
      runner.sinks.push_back(config.MakeSink());
    if (!config.error_topic.empty())
      runner.error_topic = std::make_unique<KafkaErrorTopic>(config, i, self->schemas_.get());
  }
  self->spare_windows_.emplace(config, self->runners_.front()->sinks.front()->ledger(),
                               self->window_space_);
  if (until_idle) self->watcher_sink_ = config.MakeSink();

  self->tasks_at_work_ = tasks;
  self->unfinished_ = tasks + (until_idle ? 1 : 0);
  for (int i = 0; i < tasks; ++i)
    self->threads_.emplace_back(&Connector::RunTask, self.get(), std::ref(*self->runners_[i]), i);
  if (until_idle) self->threads_.emplace_back(&Connector::WatchForIdle, self.get());
  return self;
}

Connector::~Connector() { Stop(); }

void Connector::RunTask(Runner& runner, int index) {
  const auto wake = [&runner] { runner.wakeup.Signal(); };
  KafkaGroup group(config_, index, tasks_in_worker_, wake);
  KafkaReader reader(config_, wake);
  std::deque<ThreadExecutor> sink_threads;
  std::vector<Lane> lanes;
  lanes.reserve(runner.sinks.size());
  for (const std::unique_ptr<Sink>& sink : runner.sinks)
    lanes.push_back({*sink, sink_threads.emplace_back(runner.wakeup)});
  ThreadExecutor cluster_thread(runner.wakeup);
  Task task(config_, NewIdentity(absl::StrCat("task-", index)),
            {clock_, *cluster_, group, reader, std::move(lanes), cluster_thread, window_space_,
             *spare_windows_, runner.error_topic.get(), schemas_.get()});
  if (watcher_sink_ != nullptr) task.Drain();

  while (!task.result()) {
    if (stopping_.HasBeenNotified()) task.Stop();
    const bool acted = task.Step();
    {
      const absl::MutexLock lock(mutex_);
      statuses_[index] = task.status();
    }
    if (!acted) runner.wakeup.Wait(task.patience());
  }

  if (!task.result()->ok()) Finish(*task.result());
  // A poll of the metadata may still be waiting for a broker.
  if (--tasks_at_work_ == 0) cluster_->Interrupt();
  cluster_thread.Join();
  for (ThreadExecutor& thread : sink_threads) thread.Join();
  --unfinished_;
  news_.Signal();
}

void Connector::WatchForIdle() {
  IdleGoal goal(config_, *cluster_, watcher_sink_->ledger());
  int checks_skipped = 0;
  for (absl::Duration pause; !stopping_.WaitForNotificationWithTimeout(pause);) {
    // While our own tasks are behind, asking the sink would mostly slow it down.
    if (status().lag.value_or(Lag()).records > 0 && ++checks_skipped % kChecksWhileBehind != 0)
      continue;
    const absl::StatusOr<std::optional<Counts>> totals = goal.Check();
    // The tasks report outages, and decide when to give up.
    const bool outage = OutcomeOf(totals.status()) == Outcome::kUnavailable;
    pause = outage ? kIdleRetryInterval : kIdleCheckInterval;
    if (outage || (totals.ok() && !*totals)) continue;
    absl::Status result = totals.status();
    // With nothing to read, the goal may be reached before a task has found the sink to be wrong.
    if (result.ok() && status().state == TaskStatus::State::kStarting) {
      const absl::Status checked =
          watcher_sink_->Check(config_.TopicsAtSink(NamesOf(goal.topics()))).status();
      if (OutcomeOf(checked) == Outcome::kNeedsOperator) result = checked;
    }
    if (result.ok()) {
      const absl::MutexLock lock(mutex_);
      totals_at_idle_ = *totals;
    }
    Finish(result);
  }
  --unfinished_;
  news_.Signal();
}

// One task's reason to stop is the whole connector's.
void Connector::Finish(const absl::Status& result) {
  {
    const absl::MutexLock lock(mutex_);
    if (failure_.ok() && !result.ok())
      Log(config_.name).Error("stopped: ", config_.Explain(result));
    failure_.Update(result);
  }
  Stop();
}

void Connector::Stop() {
  const absl::MutexLock lock(mutex_);
  if (!stopping_.HasBeenNotified()) stopping_.Notify();
  if (watcher_sink_ != nullptr) watcher_sink_->Interrupt();
  for (const auto& runner : runners_) runner->wakeup.Signal();
}

void Connector::Interrupt() {
  cluster_->Interrupt();
  for (const auto& runner : runners_) {
    for (const std::unique_ptr<Sink>& sink : runner->sinks) sink->Interrupt();
    if (runner->error_topic != nullptr) runner->error_topic->Interrupt();
  }
}

absl::Status Connector::failure() const {
  const absl::MutexLock lock(mutex_);
  return failure_;
}

std::optional<Counts> Connector::totals_at_idle() const {
  const absl::MutexLock lock(mutex_);
  return totals_at_idle_;
}

TaskStatus Connector::status() const {
  const absl::MutexLock lock(mutex_);
  TaskStatus all = {.state = TaskStatus::State::kStandby, .lag = Lag()};
  for (const TaskStatus& status : statuses_) all.Merge(status);
  all.window.bytes += static_cast<int64_t>(window_space_.cached_bytes());
  return all;
}

}  // namespace oncesink
