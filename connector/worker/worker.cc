#include "connector/worker/worker.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "connector/worker/connector.h"

namespace oncesink {
namespace {

using Connectors = std::vector<std::unique_ptr<Connector>>;

constexpr absl::Duration kSignalCheckInterval = absl::Milliseconds(50);
constexpr absl::Duration kProgressInterval = absl::Milliseconds(500);
// Together they fit in the 10 s that `docker stop` allows.
constexpr absl::Duration kInterruptAfter = absl::Seconds(5);
constexpr absl::Duration kAbandonAfter = absl::Seconds(9);

class Signals {
 public:
  Signals() {
    sigemptyset(&set_);
    sigaddset(&set_, SIGTERM);
    sigaddset(&set_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &set_, nullptr);
  }

  bool Take() const {
    const timespec now{};
    return sigtimedwait(&set_, nullptr, &now) > 0;
  }

 private:
  sigset_t set_{};
};

class Progress {
 public:
  ~Progress() {
    if (!read_.empty()) ShowProgress("");
  }

  void Show(const Connectors& connectors, absl::Duration now) {
    constexpr std::array kStates = {"standby", "running", "starting", "retrying", "stopped"};
    if (now - shown_at_ < kProgressInterval) return;
    const double seconds = absl::ToDoubleSeconds(now - std::exchange(shown_at_, now));
    read_.resize(connectors.size());
    std::vector<std::string> parts;
    for (size_t i = 0; i < connectors.size(); ++i) {
      const auto [state, counts, lag] = connectors[i]->status();
      std::string& part = parts.emplace_back(absl::StrFormat(
          "%s %s: %.0f/s, lag %d", connectors[i]->config().name,
          kStates.at(std::to_underlying(state)),
          static_cast<double>(counts.read() - std::exchange(read_[i], counts.read())) / seconds,
          lag));
      if (connectors.size() > 1) continue;
      absl::StrAppend(&part, ", written ", counts.written, ", duplicates ", counts.duplicates,
                      ", rejected ", counts.rejected);
    }
    ShowProgress(absl::StrJoin(parts, " | "));
  }

 private:
  absl::Duration shown_at_;
  std::vector<int64_t> read_;
};

void Supervise(const Connectors& connectors, const Signals& signals, Doorbell& news) {
  const SystemClock clock;
  Progress progress;
  std::optional<absl::Duration> signalled_at;
  while (!std::ranges::all_of(connectors, &Connector::finished)) {
    news.Wait(kSignalCheckInterval);
    const bool signalled = signals.Take();
    const absl::Duration waited =
        signalled_at ? clock.Steady() - *signalled_at : absl::ZeroDuration();
    if ((signalled && signalled_at) || waited > kAbandonAfter) {
      Log().Warning("leaving without waiting; what is not committed will be read again");
      std::_Exit(EXIT_FAILURE);
    }
    if (signalled) {
      Log().Info("stopping");
      signalled_at = clock.Steady();
      std::ranges::for_each(connectors, &Connector::Stop);
    }
    if (waited > kInterruptAfter) std::ranges::for_each(connectors, &Connector::Interrupt);
    progress.Show(connectors, clock.Steady());
  }
}

}  // namespace

bool RunWorker(absl::Span<const ConnectorConfig> configs, bool until_idle) {
  const Signals signals;
  Doorbell news;
  Connectors connectors;
  bool ok = true;
  for (const ConnectorConfig& config : configs) {
    absl::StatusOr<std::unique_ptr<Connector>> connector =
        Connector::Start(config, until_idle, news);
    if (connector.ok()) {
      Log(config.name).Info("starting");
      connectors.push_back(*std::move(connector));
    } else {
      Log(config.name).Error("stopped: ", config.Explain(connector.status()));
      ok = false;
    }
  }
  Supervise(connectors, signals, news);

  for (const auto& connector : connectors) {
    const std::optional<Counts> totals = connector->totals_at_idle();
    ok &= connector->failure().ok() && (totals || !until_idle);
    if (!totals || !connector->failure().ok()) continue;
    absl::PrintF("%s: read %d, written %d, duplicates %d, filtered %d, rejected %d\n",
                 connector->config().name, totals->read(), totals->written, totals->duplicates,
                 totals->filtered, totals->rejected);
  }
  return ok;
}

}  // namespace oncesink
