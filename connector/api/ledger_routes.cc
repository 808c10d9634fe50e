// The routes that ask a connector's ledger.

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "base/secrets.h"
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

constexpr absl::Duration kPatienceForReads = absl::Seconds(8);
constexpr absl::Duration kPatienceForResets = absl::Seconds(60);
constexpr size_t kUsualLetters = 100;
constexpr size_t kMostLetters = 1000;
constexpr size_t kLongestPart = 4096;

Answer Inspect(const Context& context, const std::string& name, ClientPool::Work work) {
  ASSIGN_OR_RETURN(const DesiredConnectors::Entry entry, context.Find(name));
  return context.client_pool.Run(entry.definition, kPatienceForReads, work);
}

Answer GetPartitions(const Context& context, const Request& /*request*/, Names names) {
  return Inspect(context, names[0], [](const ConnectorConfig& config, Clients& clients) -> Answer {
    absl::Status lag_problem;
    ASSIGN_OR_RETURN(const Json partitions,
                     ViewPartitions(config, *clients.cluster, clients.sink->ledger(), lag_problem));
    return Response::Of({{"partitions", partitions}});
  });
}

// Masks secrets, and cuts what is long at the start of a character. Returns whether it cut.
bool Abridge(std::string& bytes) {
  constexpr size_t kLongestSecret = 1024;
  const bool is_long = bytes.size() > kLongestPart;
  bytes = Redact(std::string_view(bytes).substr(0, kLongestPart + kLongestSecret));
  size_t end = std::min(bytes.size(), kLongestPart);
  for (int i = 0; i < 3 && end < bytes.size() && (bytes[end] & 0xC0) == 0x80; ++i) --end;
  if (is_long) bytes.resize(end);
  return is_long;
}

absl::StatusOr<Json> AbridgedView(const ConnectorConfig& config, DeadLetter letter) {
  constexpr size_t kMostHeaders = 20;
  // A letter keeps its original bytes, in which nothing is hashed or masked yet.
  const bool is_withheld = config.transform.hides();
  if (is_withheld) {
    letter.key = letter.value = std::nullopt;
    letter.packed_headers.clear();
  }
  bool is_cut = letter.key && Abridge(*letter.key);
  is_cut |= letter.value && Abridge(*letter.value);
  ASSIGN_OR_RETURN(std::vector<Header> headers, UnpackHeaders(letter.packed_headers));
  is_cut |= headers.size() > kMostHeaders;
  headers.resize(std::min(headers.size(), kMostHeaders));
  std::string packed;
  for (const Header& header : headers) {
    std::string name(header.name);
    std::optional<std::string> value(header.value);
    is_cut |= Abridge(name);
    is_cut |= value && Abridge(*value);
    packed += PackHeaders({{name, value}});
  }
  letter.packed_headers = std::move(packed);
  ASSIGN_OR_RETURN(Json view, ViewLetter(config, letter));
  view["truncated"] = is_cut;
  if (is_withheld) view["withheld"] = true;
  return view;
}

Answer GetLetters(const Context& context, const Request& request, Names names) {
  size_t limit = kUsualLetters;
  if (const auto asked = request.query.find("limit");
      asked != request.query.end() &&
      (!absl::SimpleAtoi(asked->second, &limit) || limit < 1 || limit > kMostLetters))
    return BadData("limit: must be a whole number from 1 to ", kMostLetters);
  LetterRef first;
  if (const auto asked = request.query.find("from"); asked != request.query.end()) {
    const absl::StatusOr<RecordPlace> place = RecordPlace::Parse(asked->second);
    RETURN_IF_ERROR(At("from", place.status()));
    first = {place->partition, place->offset};
  }
  return Inspect(context, names[0], [&](const ConnectorConfig& config, Clients& clients) -> Answer {
    Json page = {{"dead_letters", Json::array()}, {"next", nullptr}};
    Json& letters = page["dead_letters"];
    RETURN_IF_ERROR(clients.sink->ledger().ScanDeadLetters(
        first, [&](const DeadLetter& letter) -> absl::StatusOr<bool> {
          if (letters.size() == limit) {
            page["next"] = letter.place();
            return false;
          }
          ASSIGN_OR_RETURN(letters.emplace_back(), AbridgedView(config, letter));
          return true;
        }));
    return Response::Of(page);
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
  return Inspect(context, names[0], [&](const ConnectorConfig& config, Clients& clients) -> Answer {
    ASSIGN_OR_RETURN(const std::vector<std::string> topics, WantedTopics(config, *clients.cluster));
    return answer(topics);
  });
}

// The list is always the present one, so there is nothing to forget.
Answer ResetTopics(const Context& context, const Request& /*request*/, Names names) {
  RETURN_IF_ERROR(context.Find(names[0]).status());
  return Response::Empty(202);
}

Answer GetOffsets(const Context& context, const Request& /*request*/, Names names) {
  return Inspect(
      context, names[0], [](const ConnectorConfig& /*config*/, Clients& clients) -> Answer {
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
      entry.definition, kPatienceForResets,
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

}  // namespace

void AddLedgerRoutes(const Context& context, Router& router) {
  router.Add("GET", "/connectors/*/partitions", context.Bind(GetPartitions));
  router.Add("GET", "/connectors/*/dead-letters", context.Bind(GetLetters));
  router.Add("GET", "/connectors/*/topics", context.Bind(GetTopics));
  router.Add("PUT", "/connectors/*/topics/reset", context.Bind(ResetTopics));
  router.Add("GET", "/connectors/*/offsets", context.Bind(GetOffsets));
  router.Add("PATCH", "/connectors/*/offsets", context.Bind(MoveOffsets));
  router.Add("DELETE", "/connectors/*/offsets", context.Bind(MoveOffsets));
}

}  // namespace oncesink::api
