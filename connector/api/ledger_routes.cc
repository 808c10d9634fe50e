// The routes for a connector's topics, its positions and its ledger.

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "connector/api/context.h"
#include "connector/api/submission.h"
#include "connector/repair/repair.h"
#include "connector/repair/views.h"
#include "connector/source/log_places.h"

namespace oncesink::api {
namespace {

using cluster::DesiredConnectors;
using config::Node;
using Names = Router::Names;

Answer GetPartitions(const Context& context, const Request& /*request*/, Names names) {
  return context.Ask(
      names[0], kPatienceForReads, [](const ConnectorConfig& config, Clients& clients) -> Answer {
        absl::Status lag_problem;
        ASSIGN_OR_RETURN(
            const Json partitions,
            ViewPartitions(config, *clients.cluster, clients.sink->ledger(), lag_problem));
        Json answer = {{"partitions", partitions}};
        if (!lag_problem.ok()) answer["lag_problem"] = Presentable(lag_problem.message());
        return Response::Of(answer);
      });
}

Answer GetTopics(const Context& context, const Request& /*request*/, Names names) {
  ASSIGN_OR_RETURN(const DesiredConnectors::Entry entry, context.Find(names[0]));
  const auto answer = [&](const Json& topics) {
    return Response::Of({{names[0], {{"topics", topics}}}});
  };
  const absl::StatusOr<ConnectorConfig>& known = entry.definition->config;
  if (!known.ok() || !known->topics_regex)
    return answer(known.ok() ? Json(known->topics) : Json::array());
  return context.Ask(names[0], kPatienceForReads,
                     [&](const ConnectorConfig& config, Clients& clients) -> Answer {
                       ASSIGN_OR_RETURN(const std::vector<std::string> topics,
                                        WantedTopics(config, *clients.cluster));
                       return answer(topics);
                     });
}

// The list is always the present one, so there is nothing to forget.
Answer ResetTopics(const Context& context, const Request& /*request*/, Names names) {
  RETURN_IF_ERROR(context.Find(names[0]).status());
  return Response::Empty(202);
}

Answer GetOffsets(const Context& context, const Request& /*request*/, Names names) {
  return context.Ask(
      names[0], kPatienceForReads,
      [](const ConnectorConfig& /*config*/, Clients& clients) -> Answer {
        ASSIGN_OR_RETURN(const std::optional<LedgerState> state, clients.sink->ledger().Read());
        Json offsets = Json::array();
        for (const auto& [position, owner, token] : state.value_or(LedgerState()).partitions) {
          offsets.push_back({{"partition",
                              {{"kafka_topic", position.partition.topic},
                               {"kafka_partition", position.partition.index}}},
                             {"offset", {{"kafka_offset", position.next}}}});
        }
        return Response::Of({{"offsets", offsets}});
      });
}

// A null offset is the partition's earliest.
std::optional<ResetRequest> ParseMove(const Node& move) {
  const Node* partition = move.Find("partition");
  const Node* offset = move.Find("offset");
  if (partition == nullptr || !std::ranges::contains(move.children, "offset", &Node::key))
    return std::nullopt;
  const Node* topic = partition->Find("kafka_topic");
  const Node* index = partition->Find("kafka_partition");
  ResetRequest request = {.partition = 0};
  if (topic == nullptr || index == nullptr || !absl::SimpleAtoi(index->text, &*request.partition))
    return std::nullopt;
  request.topic = topic->text;
  if (offset == nullptr) return request;
  const Node* number = offset->Find("kafka_offset");
  int64_t next = 0;
  if (number == nullptr || !absl::SimpleAtoi(number->text, &next)) return std::nullopt;
  request.to = {.kind = LogPlace::Kind::kOffset, .offset = NextOffset{next}};
  return request;
}

absl::StatusOr<std::vector<ResetRequest>> ParseMoves(const Request& request) {
  if (request.method == "DELETE") return std::vector<ResetRequest>(1);
  ASSIGN_OR_RETURN(const Node body, BodyOf(request));
  const Node* offsets = body.Find("offsets");
  if (offsets == nullptr || offsets->kind != Node::Kind::kList || offsets->children.empty())
    return BadData("offsets: must be a list that is not empty");
  std::vector<ResetRequest> moves;
  std::set<Partition> seen;
  for (const Node& entry : offsets->children) {
    const std::string place = absl::StrCat("offsets[", moves.size(), "]");
    const std::optional<ResetRequest> move = ParseMove(entry);
    if (!move)
      return BadData(
          place,
          R"(: write {"partition": {"kafka_topic": "orders", "kafka_partition": 0}, "offset": {"kafka_offset": 42}})");
    if (!seen.insert({*move->topic, *move->partition}).second)
      return BadData(place, ": an earlier entry has the same partition");
    moves.push_back(*move);
  }
  return moves;
}

Answer MoveOffsets(const Context& context, const Request& request, Names names) {
  ASSIGN_OR_RETURN(const DesiredConnectors::Entry entry, context.Find(names[0]));
  RETURN_IF_ERROR(context.RequireCluster("run: oncesink offsets reset"));
  if (entry.target != cluster::Target::kStopped)
    return BadData("stop the connector first, with PUT /connectors/", names[0], "/stop");
  ASSIGN_OR_RETURN(const bool redeliver, request.Flag("redeliver"));
  ASSIGN_OR_RETURN(std::vector<ResetRequest> moves, ParseMoves(request));
  return context.client_pool.Run(
      entry.definition, kPatienceForChanges,
      [&](const ConnectorConfig& config, Clients& clients) -> Answer {
        Repair repair(config, *clients.cluster, clients.sink->ledger());
        std::vector<ResetStep> plan;
        for (ResetRequest& move : moves) {
          move.redeliver = redeliver;
          move.keep_ids = !redeliver;
          ASSIGN_OR_RETURN(const std::vector<ResetStep> steps, repair.PlanReset(move));
          plan.append_range(steps);
        }
        RETURN_IF_ERROR(repair.Reset(moves.front(), plan));
        const bool drops = !redeliver && config.dedup.enabled() &&
                           std::ranges::any_of(plan, &ResetStep::goes_back);
        return Response::Of(
            {{"message",
              absl::StrCat("The offsets have been moved.",
                           drops ? " Records whose IDs are still remembered will be dropped as "
                                   "duplicates; with ?redeliver=true they would be delivered again."
                                 : "")}});
      });
}

absl::StatusOr<std::shared_ptr<const cluster::Definition>> RequireDeleted(const Context& context,
                                                                          const std::string& name) {
  RETURN_IF_ERROR(context.cluster_state.Sync(kPatienceForReads));
  ASSIGN_OR_RETURN(auto deleted, context.desired.FindDeleted(name));
  if (deleted != nullptr) return deleted;
  RETURN_IF_ERROR(context.Find(name).status());
  return BadData("delete the connector first, with DELETE /connectors/", name);
}

Answer DeleteLedger(const Context& context, const Request& /*request*/, Names names) {
  RETURN_IF_ERROR(context.RequireCluster("run: oncesink ledger delete"));
  const auto on_ledger = [&](absl::Status (Repair::*step)()) -> absl::Status {
    ASSIGN_OR_RETURN(const auto deleted, RequireDeleted(context, names[0]));
    const auto work = [&](const ConnectorConfig& config, Clients& clients) -> Answer {
      ASSIGN_OR_RETURN(const std::optional<LedgerState> state, clients.sink->ledger().Read());
      Repair repair(config, *clients.cluster, clients.sink->ledger());
      if (state) RETURN_IF_ERROR(std::invoke(step, repair));
      return Response();
    };
    return context.client_pool.Run(deleted, kPatienceForChanges, work).status();
  };
  RETURN_IF_ERROR(on_ledger(&Repair::AwaitRetired));
  // Within a turn, nobody can make a connector that would go on from this ledger.
  RETURN_IF_ERROR(context.change_turn.Run([&] -> absl::StatusOr<std::vector<cluster::Row>> {
    RETURN_IF_ERROR(on_ledger(&Repair::DeleteLedger));
    return std::vector<cluster::Row>{cluster::TargetRow{names[0]}};
  }));
  return Response::Empty(204);
}

}  // namespace

void AddLedgerRoutes(const Context& context, Router& router) {
  router.Add("DELETE", "/connectors/*/ledger", context.Bind(DeleteLedger));
  router.Add("GET", "/connectors/*/partitions", context.Bind(GetPartitions));
  router.Add("GET", "/connectors/*/topics", context.Bind(GetTopics));
  router.Add("PUT", "/connectors/*/topics/reset", context.Bind(ResetTopics));
  router.Add("GET", "/connectors/*/offsets", context.Bind(GetOffsets));
  router.Add("PATCH", "/connectors/*/offsets", context.Bind(MoveOffsets));
  router.Add("DELETE", "/connectors/*/offsets", context.Bind(MoveOffsets));
}

}  // namespace oncesink::api
