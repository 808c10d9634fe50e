#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sinks/events.h"
#include "sinks/opensearch/bulk.h"
#include "sinks/planned/batch_plan.h"

namespace oncesink::opensearch_sink {

// What the steps of one sink share.
struct Session {
  const Config& config;
  const SinkContext& context;
  SinkEvents& events;
  Cluster cluster{config, context};
  Entrances entrances{cluster, config, context.log};
  // It shrinks when the server finds a request too large, and grows back.
  size_t request_bytes = config.max_request_bytes;
  absl::Duration quiet_about_conflicts_until = -absl::InfiniteDuration();
};

// Sends one step's items in order, in as many requests as they need, and enters each outcome in the
// plan. It stops at the first request that leaves an item for later.
class BulkSender {
 public:
  // All that is passed must outlive it.
  BulkSender(Session& session, planned::BatchPlan& plan, std::string_view fence, bool is_repeat)
      : session_(session), plan_(plan), fence_(fence), is_repeat_(is_repeat) {}

  absl::Status Send(absl::Span<const Item> items);

 private:
  using Request = std::vector<const Item*>;

  Request NextRequest(absl::Span<const Item> rest) const;
  absl::Status EndAtFirstRefusal(Request& request);
  // Returns how many items it has dealt with.
  absl::StatusOr<size_t> SendFirstOf(absl::Span<const Item> rest);
  void OnOutcome(const Item& item, const ItemOutcome& outcome);
  void OnConflict(const Item& item, std::string_view problem);

  Session& session_;
  planned::BatchPlan& plan_;
  const std::string_view fence_;
  const bool is_repeat_;
  absl::Status trouble_;
  std::vector<const Item*> rejected_;
  // An item of these documents is not through. Their later items get this mark, so that they are
  // applied again after it.
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, planned::Mark> held_;
};

}  // namespace oncesink::opensearch_sink
