#pragma once

#include <memory>
#include <string>
#include <vector>

#include "connector/api/client_pool.h"
#include "connector/api/ledger_watch.h"
#include "connector/api/router.h"
#include "connector/cluster/change_turn.h"
#include "connector/cluster/cluster_state.h"
#include "connector/cluster/desired_connectors.h"
#include "connector/worker/worker.h"

namespace oncesink::api {

inline constexpr absl::Duration kPatienceForReads = absl::Seconds(8);
inline constexpr absl::Duration kPatienceForChanges = absl::Seconds(60);

// What all routes share. It is thread-safe.
struct Context {
  // Returns the connectors with all that any worker has been told until now, or else as they were
  // last known.
  absl::StatusOr<std::shared_ptr<const cluster::DesiredConnectors::Entries>> Connectors() const;
  absl::StatusOr<cluster::DesiredConnectors::Entry> Find(const std::string& name) const;
  // Lends the connector's clients to `work`.
  Answer Ask(const std::string& name, absl::Duration patience, ClientPool::Work work) const;
  // Fails unless what is posted outlives this worker, and reaches the others.
  absl::Status RequireCluster(std::string_view instead) const;

  // Makes a route's handler of a function that takes this first.
  template <typename Function, typename... Arguments>
  Router::Handler Bind(Function function, Arguments... arguments) const {
    return std::bind_front(function, std::cref(*this), arguments...);
  }

  const Worker& worker;
  cluster::DesiredConnectors& desired;
  cluster::ClusterState& cluster_state;
  cluster::ChangeTurn& change_turn;
  ClientPool& client_pool;
  LedgerWatch& ledger_watch;
  std::string version;
};

// One connector on one worker.
struct Placement {
  std::string worker;
  ConnectorReport report;
};

std::vector<Placement> PlacementsOf(const std::string& connector,
                                    absl::Span<const WorkerReport> reports);

// Each group of routes has a file of its own.
void AddConnectorRoutes(const Context& context, Router& router);
void AddStateRoutes(const Context& context, Router& router);
void AddLedgerRoutes(const Context& context, Router& router);
void AddLetterRoutes(const Context& context, Router& router);
void AddPluginRoutes(const Context& context, Router& router);
void AddWorkerRoutes(const Context& context, Router& router);

// Returns Kafka Connect's view of a connector's state.
Json StatusOf(const std::string& name, const cluster::DesiredConnectors::Entry& entry,
              absl::Span<const WorkerReport> reports);

}  // namespace oncesink::api
