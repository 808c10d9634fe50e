#include "connector/worker/worker.h"

#include <csignal>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace oncesink {
namespace {

constexpr absl::Duration kTendInterval = absl::Milliseconds(50);
constexpr absl::Duration kProgressInterval = absl::Milliseconds(500);
// It fits in the 10 s that `docker stop` allows.
constexpr absl::Duration kAbandonAfter = absl::Seconds(9);
constexpr absl::Duration kStuckAfter = absl::Seconds(60);

sigset_t TakenSignals() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  sigaddset(&set, SIGINT);
  sigaddset(&set, SIGHUP);
  return set;
}

// Returns a signal that has come, or -1.
int TakeSignal() {
  const sigset_t set = TakenSignals();
  const timespec now{};
  return sigtimedwait(&set, nullptr, &now);
}

}  // namespace

void BlockSignals() {
  const sigset_t set = TakenSignals();
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

bool Worker::Run() {
  absl::Duration abandon_at = absl::InfiniteDuration();
  absl::Duration shown_at;
  while (Reconcile() || (setup_.outlives_connectors && !stopping_)) {
    news_.Wait(kTendInterval);
    const int signal = TakeSignal();
    if (signal == SIGHUP && !stopping_) setup_.reload();
    const bool signalled = signal > 0 && signal != SIGHUP;
    const absl::Duration now = clock_.Steady();
    if ((signalled && stopping_) || now > abandon_at) {
      Log().Warning("leaving without waiting; what is not committed will be read again");
      std::_Exit(EXIT_FAILURE);
    }
    if (signalled) {
      Log().Info("stopping");
      stopping_ = true;
      abandon_at = now + kAbandonAfter;
    }
    if (now - shown_at < kProgressInterval) continue;
    shown_at = now;
    ShowRates();
  }
  ShowProgress("");
  return Conclude();
}

bool Worker::Reconcile() {
  tended_at_s_ = absl::ToInt64Seconds(clock_.Steady());
  for (const cluster::RestartRow& restart : cluster_state_.TakeRestarts()) Restart(restart);
  const std::shared_ptr<const cluster::DesiredConnectors::Entries> known = desired_.entries();
  const cluster::DesiredConnectors::Entries none;
  const cluster::DesiredConnectors::Entries& entries =
      known != nullptr && !stopping_ ? *known : none;
  if (known != nullptr && !stopping_) cache_cleaner_.Tend(entries, clock_.Steady());
  int64_t tasks = 0;
  for (const auto& [name, entry] : entries) {
    if (name != setup_.only_connector.value_or(name)) continue;
    if (entry.target == cluster::Target::kRunning && entry.definition->config.ok())
      tasks += entry.definition->config->task_loops();
    if (supervisors_.contains(name)) continue;
    if (entry.target != cluster::Target::kRunning)
      Log(name).Info("not starting, until it is resumed through the API");
    supervisors_.try_emplace(name, name, setup_.until_idle, news_);
  }

  WorkerReport report = {setup_.name};
  bool any_active = false;
  for (auto next = supervisors_.begin(); next != supervisors_.end();) {
    auto& [name, supervisor] = *next;
    const auto entry = entries.find(name);
    supervisor.Reconcile(entry != entries.end() ? &entry->second : nullptr, tasks);
    any_active |= supervisor.is_active();
    if (entry == entries.end() && !supervisor.is_active() && !stopping_) {
      Log(name).Info("deleted; its ledger stays");
      next = supervisors_.erase(next);
    } else {
      report.connectors[name] = supervisor.report();
      ++next;
    }
  }
  cluster_state_.Publish(std::move(report));
  begun_ = known != nullptr;
  return any_active;
}

void Worker::Restart(const cluster::RestartRow& restart) {
  const auto found = supervisors_.find(restart.connector);
  if (found == supervisors_.end() || (restart.only_failed && !found->second.has_failed())) return;
  if (!restart.only_worker.empty() && restart.only_worker != setup_.name) return;
  desired_.Retry(restart.connector);
  found->second.Restart();
}

bool Worker::is_alive() const {
  return clock_.Steady() - absl::Seconds(tended_at_s_.load()) < kStuckAfter;
}

void Worker::ShowRates() const {
  std::vector<std::string> parts;
  for (const auto& [name, supervisor] : supervisors_) {
    const ConnectorReport& report = supervisor.report();
    std::string& part = parts.emplace_back(
        absl::StrFormat("%s %s: %.0f/s", name, NameOf(report.state), report.read_rate));
    if (report.lag) absl::StrAppend(&part, ", lag ", report.lag->records);
    if (supervisors_.size() > 1) continue;
    const Counts& counts = report.counters.records;
    absl::StrAppend(&part, ", written ", counts.written, ", duplicates ", counts.duplicates,
                    ", rejected ", counts.rejected);
  }
  ShowProgress(absl::StrJoin(parts, " | "));
}

bool Worker::Conclude() const {
  bool ok = true;
  for (const auto& [name, supervisor] : supervisors_) {
    const std::optional<Counts>& totals = supervisor.totals_at_idle();
    ok &= !supervisor.has_failed() && (totals || !setup_.until_idle);
    if (!totals || supervisor.has_failed()) continue;
    absl::PrintF("%s: read %d, written %d, duplicates %d, filtered %d, rejected %d\n", name,
                 totals->read(), totals->written, totals->duplicates, totals->filtered,
                 totals->rejected);
  }
  return ok;
}

}  // namespace oncesink
