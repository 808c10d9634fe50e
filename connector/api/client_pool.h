#pragma once

#include <list>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "connector/api/message.h"
#include "connector/cluster/desired_connectors.h"
#include "connector/repair/clients.h"

namespace oncesink::api {

// Lends clients to the requests that must ask a ledger or the brokers. It bounds how many do so and
// for how long, so that an outage leaves threads for the probes. It is thread-safe.
class ClientPool {
 public:
  using Work = absl::FunctionRef<Answer(const ConnectorConfig&, Clients&)>;

  explicit ClientPool(absl::Duration keep_idle_for = absl::Seconds(30))
      : keep_idle_for_(keep_idle_for) {}

  Answer Run(const std::shared_ptr<const cluster::Definition>& definition, absl::Duration patience,
             Work work);

  // Closes the connections that have not been used for a while.
  void Sweep();

 private:
  struct Entry {
    std::shared_ptr<const cluster::Definition> definition;  // The clients point into it.
    Clients clients;
    absl::Time used_at;
  };

  const absl::Duration keep_idle_for_;
  absl::Mutex mutex_;
  std::list<Entry> idle_ ABSL_GUARDED_BY(mutex_);
  int lent_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace oncesink::api
