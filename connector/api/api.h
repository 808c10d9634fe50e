#pragma once

#include <memory>
#include <thread>

#include "absl/synchronization/notification.h"
#include "connector/api/context.h"
#include "connector/api/page.h"
#include "connector/api/server.h"

namespace oncesink::api {

// Serves Kafka Connect's REST API, the probes, the metrics and the page, for as long as it exists.
class Api {
 public:
  Api(std::unique_ptr<Server> server, const Worker& worker, cluster::DesiredConnectors& desired,
      cluster::ClusterState& cluster_state, std::string version)
      : change_turn_(cluster_state),
        ledger_watch_(desired, cluster_state),
        context_{worker,       desired,       cluster_state,     change_turn_,
                 client_pool_, ledger_watch_, std::move(version)},
        server_(std::move(server)) {
    for (const auto add : {AddWorkerRoutes, AddConnectorRoutes, AddStateRoutes, AddLedgerRoutes,
                           AddLetterRoutes, AddPluginRoutes})
      add(context_, router_);
    page_.AddRoutes(router_);
    server_->Start([this](const Request& request) { return router_.Serve(request); });
    Log().Info("the API listens on ", server_->url(), ", and the status page is at /ui");
    housekeeper_ = std::jthread([this] {
      while (!closing_.WaitForNotificationWithTimeout(Page::kSampleInterval)) {
        page_.Sample();
        client_pool_.Sweep();
      }
    });
  }
  ~Api() { closing_.Notify(); }

 private:
  cluster::ChangeTurn change_turn_;
  ClientPool client_pool_;
  LedgerWatch ledger_watch_;
  const Context context_;
  Page page_{context_};
  Router router_;
  std::unique_ptr<Server> server_;
  absl::Notification closing_;
  std::jthread housekeeper_;
};

}  // namespace oncesink::api
