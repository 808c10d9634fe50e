#include "connector/api/client_pool.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "connector/api/watchdog.h"

namespace oncesink::api {
namespace {

constexpr int kMostLent = 8;
constexpr size_t kMostIdle = 8;

}  // namespace

Answer ClientPool::Run(const std::shared_ptr<const cluster::Definition>& definition,
                       absl::Duration patience, Work work) {
  RETURN_IF_ERROR(definition->config.status());
  const ConnectorConfig& config = *definition->config;
  std::list<Entry> borrowed;
  {
    const absl::MutexLock lock(mutex_);
    if (lent_ == kMostLent)
      return Unavailable("too many requests are waiting for ledgers; try again soon");
    ++lent_;
    if (const auto idle = std::ranges::find(idle_, definition, &Entry::definition);
        idle != idle_.end())
      borrowed.splice(borrowed.end(), idle_, idle);
  }
  const absl::Cleanup give_back = [this] {
    const absl::MutexLock lock(mutex_);
    --lent_;
  };
  if (borrowed.empty()) {
    ASSIGN_OR_RETURN(Clients clients, Clients::For(config));
    borrowed.push_back({definition, std::move(clients)});
  }

  Clients& clients = borrowed.front().clients;
  Watchdog watchdog(patience, [&] {
    clients.sink->Interrupt();
    clients.cluster->Interrupt();
  });
  Answer answer = work(config, clients);
  const bool is_late = watchdog.Stop();

  if (!answer.ok() && is_late)
    return Unavailable("the ledger or the brokers have not answered within ",
                       absl::FormatDuration(patience));
  if (!answer.ok()) return absl::Status(answer.status().code(), config.Explain(answer.status()));
  const absl::MutexLock lock(mutex_);
  borrowed.front().used_at = absl::Now();
  if (!is_late && idle_.size() < kMostIdle) idle_.splice(idle_.end(), borrowed);
  return answer;
}

void ClientPool::Sweep() {
  // They close after the lock is given up.
  std::list<Entry> stale;
  const absl::MutexLock lock(mutex_);
  while (!idle_.empty() && absl::Now() - idle_.front().used_at > keep_idle_for_)
    stale.splice(stale.end(), idle_, idle_.begin());
}

}  // namespace oncesink::api
