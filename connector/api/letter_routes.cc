// The routes for dead letters, and for tracing a message.

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "base/secrets.h"
#include "base/text.h"
#include "connector/api/context.h"
#include "connector/api/submission.h"
#include "connector/api/watchdog.h"
#include "connector/audit/read_backs.h"
#include "connector/audit/views.h"
#include "connector/repair/repair.h"
#include "connector/repair/views.h"

namespace oncesink::api {
namespace {

using config::Node;
using Names = Router::Names;

// A search gives what it has found by then.
constexpr absl::Duration kSearchTime = absl::Seconds(5);
constexpr absl::Duration kTraceTime = absl::Seconds(15);
constexpr size_t kUsualLetters = 100;
constexpr size_t kMostLetters = 1000;
constexpr size_t kLongestPart = 4096;
constexpr size_t kLongestMendable = 64 << 10;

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

// Returns the letter's value whole, or nothing if the API may not show all of it.
Json MendableValue(const ConnectorConfig& config, const DeadLetter& letter) {
  const std::string value = letter.value.value_or("");
  const bool is_shown = !config.transform.hides() && value.size() <= kLongestMendable &&
                        IsUtf8(value) && Redact(value) == value;
  return is_shown ? Json(value) : Json();
}

LetterQuery Guarded(LetterQuery query, const ConnectorConfig& config) {
  query.reach =
      config.transform.hides() ? LetterQuery::Reach::kOnlyReasons : LetterQuery::Reach::kNoSecrets;
  return query;
}

LetterQuery QueryInUrl(const Request& request) {
  return {.search = request.Parameter("search"), .kind = request.Parameter("kind")};
}

Answer GetLetters(const Context& context, const Request& request, Names names) {
  size_t limit = kUsualLetters;
  if (request.query.contains("limit") &&
      (!absl::SimpleAtoi(request.Parameter("limit"), &limit) || limit < 1 || limit > kMostLetters))
    return BadData("limit: must be a whole number from 1 to ", kMostLetters);
  LetterRef first;
  if (request.query.contains("from")) {
    const absl::StatusOr<RecordPlace> place = RecordPlace::Parse(request.Parameter("from"));
    RETURN_IF_ERROR(At("from", place.status()));
    first = {place->partition, place->offset};
  }
  return context.Ask(
      names[0], kPatienceForReads, [&](const ConnectorConfig& config, Clients& clients) -> Answer {
        const LetterQuery query = Guarded(QueryInUrl(request), config);
        const absl::Time deadline = absl::Now() + kSearchTime;
        Json page = {{"dead_letters", Json::array()}, {"next", nullptr}};
        Json& letters = page["dead_letters"];
        int64_t seen = 0;
        RETURN_IF_ERROR(clients.sink->ledger().ScanDeadLetters(
            first, [&](const DeadLetter& letter) -> absl::StatusOr<bool> {
              const bool matches = query.Matches(letter);
              if ((matches && letters.size() == limit) || (seen++ > 0 && absl::Now() > deadline)) {
                page["next"] = letter.place();
                return false;
              }
              if (!matches) return true;
              ASSIGN_OR_RETURN(letters.emplace_back(), AbridgedView(config, letter));
              if (limit == 1) letters.back()["whole_value"] = MendableValue(config, letter);
              return true;
            }));
        return Response::Of(page);
      });
}

Answer GetSummary(const Context& context, const Request& request, Names names) {
  return context.Ask(
      names[0], kPatienceForReads, [&](const ConnectorConfig& config, Clients& clients) -> Answer {
        ASSIGN_OR_RETURN(const LetterSummary summary,
                         Summarize(clients.sink->ledger(), Guarded(QueryInUrl(request), config),
                                   absl::Now() + kSearchTime));
        Json view = ViewSummary(config, summary);
        view["complete"] = summary.is_complete;
        return Response::Of(view);
      });
}

// What a request to replay or purge says.
struct Order {
  LetterQuery query;
  std::optional<std::string> value;
  bool all = false;
  bool force = false;
  bool dry_run = false;
};

absl::Status TakeKey(const Node& member, Order& order) {
  const std::map<std::string_view, bool*> flags = {
      {"all", &order.all}, {"force", &order.force}, {"dry_run", &order.dry_run}};
  if (const auto flag = flags.find(member.key); flag != flags.end())
    return absl::SimpleAtob(member.text, flag->second) ? absl::OkStatus()
                                                       : BadData("must be true or false");
  if (member.key == "rejected_before") {
    return absl::SimpleAtoi(member.text, &order.query.rejected_before_ms)
               ? absl::OkStatus()
               : BadData("must be milliseconds since 1970");
  }
  if (member.key == "records") {
    if (member.kind != Node::Kind::kList || member.children.empty())
      return BadData("must be a list that is not empty");
    for (const Node& place : member.children) {
      ASSIGN_OR_RETURN(order.query.places.emplace_back(), RecordPlace::Parse(place.text));
    }
    return absl::OkStatus();
  }
  if (member.kind != Node::Kind::kString || member.text.empty())
    return BadData("must be a string that is not empty");
  if (member.key == "search" || member.key == "kind") {
    (member.key == "search" ? order.query.search : order.query.kind) = member.text;
    return absl::OkStatus();
  }
  if (order.value) return BadData("there is a value already");
  order.value = member.text;
  return member.key == "value" || absl::Base64Unescape(member.text, &*order.value)
             ? absl::OkStatus()
             : BadData("is not base64");
}

// A key that is misspelt, or a body that is lost, must not choose every letter.
absl::StatusOr<Order> OrderOf(const Request& request, std::vector<std::string> known) {
  known.append_range(std::array{"records", "search", "kind", "all", "rejected_before", "dry_run"});
  if (!request.query.empty())
    return BadData("this route takes its keys in the body, and none in the URL");
  ASSIGN_OR_RETURN(const Node body, BodyOf(request));
  Order order;
  for (const Node& member : body.children) {
    if (!std::ranges::contains(known, member.key))
      return BadData(Quoted(member.key), ": unknown key", Suggestion(member.key, known));
    RETURN_IF_ERROR(At(member.key, TakeKey(member, order)));
  }
  const LetterQuery& query = order.query;
  if (order.all == (!query.places.empty() || !query.search.empty() || !query.kind.empty()))
    return BadData(R"(choose the letters by records, search or kind, or else send "all": true)");
  if (order.value && query.places.size() != 1)
    return BadData("a value mends one letter; name it in records");
  return order;
}

// A caller that sends `rejected_before` back changes no letter that came after its dry run.
Json ViewChoice(const LetterChoice& choice, const Order& order) {
  return {{"count", choice.count},
          {"dry_run", order.dry_run},
          {"rejected_before", choice.newest_ms + 1}};
}

Answer Replay(const Context& context, const Request& request, Names names) {
  ASSIGN_OR_RETURN(const Order order, OrderOf(request, {"force", "value", "value_base64"}));
  return context.Ask(
      names[0], kPatienceForChanges,
      [&](const ConnectorConfig& config, Clients& clients) -> Answer {
        Repair repair(config, *clients.cluster, clients.sink->ledger());
        ASSIGN_OR_RETURN(LetterChoice choice, repair.ChooseLetters(Guarded(order.query, config),
                                                                   Repair::Purpose::kReplay));
        const std::string risk = choice.Risk();
        if (!risk.empty() && !order.force && !order.dry_run)
          return BadData(risk, R"(; send "force": true, choose others, or purge them)");
        if (order.value && choice.count > 0) {
          ASSIGN_OR_RETURN(choice.mended, repair.PlanMending(order.query.places[0], *order.value));
          RETURN_IF_ERROR(PreviewMended(config, *choice.mended, *clients.sink).status());
        }
        if (!order.dry_run && choice.count > 0) RETURN_IF_ERROR(repair.Replay(choice));
        Json view = ViewChoice(choice, order);
        view["risk"] = risk.empty() ? Json() : Json(risk);
        view["left_over"] = choice.left_over;
        return Response::Of(view);
      });
}

Answer Purge(const Context& context, const Request& request, Names names) {
  ASSIGN_OR_RETURN(const Order order, OrderOf(request, {}));
  return context.Ask(
      names[0], kPatienceForChanges,
      [&](const ConnectorConfig& config, Clients& clients) -> Answer {
        Repair repair(config, *clients.cluster, clients.sink->ledger());
        ASSIGN_OR_RETURN(
            const LetterChoice choice,
            repair.ChooseLetters(Guarded(order.query, config), Repair::Purpose::kPurge));
        if (!order.dry_run && choice.count > 0) {
          RETURN_IF_ERROR(repair.Purge(choice));
          context.ledger_watch.LookSoon(config.name);
        }
        Json view = ViewChoice(choice, order);
        view["copies_remain_in"] = config.error_topic.empty() ? Json() : Json(config.error_topic);
        return Response::Of(view);
      });
}

Answer GetTrace(const Context& context, const Request& request, Names names) {
  audit::TraceRequest trace = {.reading_time = kTraceTime};
  for (auto [part, end] = request.query.equal_range("id"); part != end; ++part)
    trace.id.push_back(part->second);
  if (trace.id.empty()) return BadData("id: is required");
  if (!request.Parameter("since").empty()) {
    const absl::StatusOr<std::optional<LogPlace>> since =
        audit::ParseSince(request.Parameter("since"));
    RETURN_IF_ERROR(At("since", since.status()));
    trace.since = *since;
  }
  return context.Ask(
      names[0], kTraceTime + kPatienceForReads,
      [&](const ConnectorConfig& config, Clients& clients) -> Answer {
        const std::unique_ptr<ReadBack> sink = audit::MakeReadBack(config);
        const Watchdog watchdog(kTraceTime + kPatienceForReads, [&] { sink->Interrupt(); });
        ASSIGN_OR_RETURN(const audit::Trace found,
                         audit::TraceMessage(config, trace, sink->ledger(), *clients.cluster));
        Json copies = Json::array();
        for (const audit::TracedCopy& copy : found.copies) copies.push_back(audit::ViewCopy(copy));
        return Response::Of({{"copies", copies},
                             {"gap", found.gap.empty() ? Json() : Json(Presentable(found.gap))}});
      });
}

}  // namespace

void AddLetterRoutes(const Context& context, Router& router) {
  router.Add("GET", "/connectors/*/dead-letters", context.Bind(GetLetters));
  router.Add("GET", "/connectors/*/dead-letters/summary", context.Bind(GetSummary));
  router.Add("POST", "/connectors/*/dead-letters/replay", context.Bind(Replay));
  router.Add("POST", "/connectors/*/dead-letters/purge", context.Bind(Purge));
  router.Add("GET", "/connectors/*/trace", context.Bind(GetTrace));
}

}  // namespace oncesink::api
