#include "sinks/opensearch/bulk.h"

#include <algorithm>
#include <deque>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"
#include "re2/re2.h"
#include "record/decimal.h"

namespace oncesink::opensearch_sink {
namespace {

constexpr std::string_view kBulkPath =
    "/_bulk?filter_path=error,items.*._id,items.*.status,items.*.error.type,items.*.error.reason,"
    "items.*.error.caused_by.reason,items.*.error.header";
constexpr size_t kRoomForAction = 256;

// It leaves the action's object open.
void AppendAddress(std::string_view action, const Item& item, std::string& out) {
  const auto append = [&](std::string_view name, std::string_view text) {
    if (text.empty()) return;
    absl::StrAppend(&out, ",\"", name, "\":");
    AppendJsonString(text, out);
  };
  absl::StrAppend(&out, "{\"", action, R"(":{"_index":)");
  AppendJsonString(item.entrance->index, out);
  append("_id", item.operation.id);
  append("routing", item.operation.routing);
  if (item.operation.action != Action::kDelete) append("pipeline", item.entrance->pipeline);
}

void AppendRehearsal(const Item& item, std::string& out) {
  constexpr int64_t kNeverReached = int64_t{1} << 62;
  AppendAddress("index", item, out);
  absl::StrAppend(&out, R"(,"if_seq_no":)", kNeverReached, R"(,"if_primary_term":)", kNeverReached,
                  "}}\n", item.operation.source(), "\n");
}

// The status 400 is given to some outages too, and 500 to some bad documents.
ItemOutcome::Kind KindOf(const Value& answer, const Item& item) {
  using enum ItemOutcome::Kind;
  const int64_t status = ParseInt64(answer.Field("status").text()).value_or(0);
  const Value error = answer.Field("error");
  if (error.is_absent()) return status / 100 == 2 || status == 404 ? kDone : kLater;
  const std::string_view type = error.Field("type").text();
  const std::string_view reason = error.Field("reason").text();
  if (type == "version_conflict_engine_exception")
    return item.operation.action == Action::kUpdate ? kLater : kConflict;
  const bool lacks_index =
      type == "invalid_index_name_exception" || type == "index_not_found_exception";
  if (lacks_index ||
      reason == absl::StrCat("pipeline with id [", item.entrance->pipeline, "] does not exist"))
    return item.entrance->is_fenced || lacks_index ? kFenceGone : kLater;

  static constexpr LazyRE2 kOutageTypes = {
      "index_closed_exception|cluster_block_exception|illegal_state_exception|validation_exception|"
      "index_creation_exception|security_exception"};
  static constexpr LazyRE2 kOutageReasons = {
      R"(^(pipeline with id \[|no write index is defined|only write ops with an op_type))"};
  if (RE2::FullMatch(type, *kOutageTypes) || RE2::PartialMatch(reason, *kOutageReasons))
    return kLater;
  const bool is_from_processor = type == "fail_processor_exception" ||
                                 !error.Field("header").Field("processor_type").is_absent();
  return status == 400 || (status == 500 && is_from_processor) ? kRefused : kLater;
}

// OpenSearch answers out of order when a pipeline fails or drops several documents. An answer whose
// ID a pipeline has changed goes to the first item that has none.
std::vector<Value> InOrderOf(absl::Span<const Item* const> items, absl::Span<const Value> answers) {
  std::vector<Value> ordered;
  ordered.reserve(answers.size());
  for (const Value& answer : answers)
    ordered.push_back(answer.children().empty() ? Value::Null() : answer.children()[0]);
  const auto id_of = [](const Value& answer) { return answer.Field("_id").text(); };
  const auto own_id = [](const Item* item) -> std::string_view { return item->operation.id; };
  if (std::ranges::equal(ordered, items, {}, id_of, own_id)) return ordered;

  absl::flat_hash_map<std::string_view, std::deque<size_t>> places;
  for (size_t i = 0; i < items.size(); ++i) places[items[i]->operation.id].push_back(i);
  std::vector<Value> placed(items.size());
  std::vector<Value> strays;
  for (const Value& answer : ordered) {
    const auto own = places.find(id_of(answer));
    if (own == places.end() || own->second.empty()) {
      strays.push_back(answer);
      continue;
    }
    placed[own->second.front()] = answer;
    own->second.pop_front();
  }
  auto stray = strays.begin();
  for (Value& answer : placed) {
    if (answer.is_absent()) answer = *stray++;
  }
  return placed;
}

}  // namespace

void AppendItem(const Item& item, std::string& out) {
  const Operation& operation = item.operation;
  AppendAddress(NameOf(operation.action), item, out);
  // An equal version is taken, so a repeat does what the first attempt did.
  if (operation.version)
    absl::StrAppend(&out, R"(,"version":)", *operation.version,
                    R"(,"version_type":"external_gte")");
  if (operation.action == Action::kUpdate) {
    absl::StrAppend(&out, R"(,"retry_on_conflict":3}})", "\n", R"({"doc_as_upsert":true,"doc":)",
                    operation.source(), "}\n");
  } else {
    absl::StrAppend(&out, "}}\n", operation.source(),
                    operation.action == Action::kDelete ? "" : "\n");
  }
}

absl::StatusOr<BulkAnswer> SendBulk(Cluster& cluster, absl::Span<const Item* const> items,
                                    BulkMode mode, std::string_view sender) {
  size_t size = 0;
  for (const Item* item : items) size += item->operation.source().size() + kRoomForAction;
  std::string body;
  body.reserve(size);
  for (const Item* item : items)
    (mode == BulkMode::kReal ? AppendItem : AppendRehearsal)(*item, body);
  ASSIGN_OR_RETURN(const Reply reply,
                   cluster.Call("POST", std::string(kBulkPath), std::move(body), sender));

  const absl::Span<const Value> answers = reply.body.Field("items").children();
  if (!reply.ok() || answers.size() != items.size()) {
    const absl::Status trouble = cluster.Trouble(reply);
    const std::string problem(trouble.message());
    if (reply.status == 429) return BulkAnswer{BulkAnswer::Kind::kOverloaded, problem};
    // The server parses the bodies of updates before it runs any item.
    if (reply.status == 413 || reply.error_type() == "action_request_validation_exception" ||
        (reply.status == 400 && reply.error_type().contains("pars")))
      return BulkAnswer{BulkAnswer::Kind::kRefused, problem};
    return reply.status / 100 == 4 ? Unavailable(problem) : ReplyLost(problem);
  }
  BulkAnswer answer;
  answer.items.reserve(items.size());
  for (const Value& own : InOrderOf(items, answers)) {
    ItemOutcome outcome = {KindOf(own, *items[answer.items.size()])};
    if (outcome.kind != ItemOutcome::Kind::kDone && (mode == BulkMode::kReal))
      outcome.problem = cluster.Describe(own.Field("error"));
    answer.items.push_back(std::move(outcome));
  }
  return answer;
}

}  // namespace oncesink::opensearch_sink
