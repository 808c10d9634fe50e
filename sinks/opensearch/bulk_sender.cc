#include "sinks/opensearch/bulk_sender.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/text.h"

namespace oncesink::opensearch_sink {
namespace {

using planned::Mark;

// So the answer, which has several values for each, stays within what we parse.
constexpr size_t kMostItemsPerRequest = 20'000;
constexpr absl::Duration kConflictWarningInterval = absl::Minutes(1);

size_t BytesOf(const Item& item) {
  constexpr size_t kAction = 160;
  return item.operation.source().size() + item.operation.id.size() + kAction;
}

}  // namespace

// Under a pipeline, only its ID tells an item's answer.
BulkSender::Request BulkSender::NextRequest(absl::Span<const Item> rest) const {
  Request request;
  absl::flat_hash_set<std::string_view> ids;
  size_t bytes = 0;
  for (const Item& item : rest.first(std::min(rest.size(), kMostItemsPerRequest))) {
    bytes += BytesOf(item);
    if (item.record >= plan_.verdicts().size() ||
        (!request.empty() && bytes > session_.request_bytes) ||
        (item.entrance->place.runs_pipeline && !ids.insert(item.operation.id).second))
      break;
    request.push_back(&item);
  }
  return request;
}

// A bulk request goes on past a bad item, and what follows a record on which the connector stops
// should not be written. The rehearsal only says where to end; the real answer decides.
absl::Status BulkSender::EndAtFirstRefusal(Request& request) {
  const auto would_halt = [this](const Item* item) {
    return plan_.verdicts().RejectWouldHalt(item->record);
  };
  Request rehearsed;
  for (const Item* item : absl::MakeSpan(request).first(request.size() - 1)) {
    if (item->operation.action != Action::kDelete &&
        item->entrance->place.kind != Place::Kind::kDataStream && would_halt(item))
      rehearsed.push_back(item);
  }
  if (rehearsed.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const BulkAnswer answer,
                   SendBulk(session_.cluster, rehearsed, BulkMode::kRehearsal, fence_));
  const auto first =
      std::ranges::find(answer.items, ItemOutcome::Kind::kRefused, &ItemOutcome::kind);
  if (first != answer.items.end())
    request.erase(std::ranges::find(request, rehearsed[first - answer.items.begin()]) + 1,
                  request.end());
  return absl::OkStatus();
}

void BulkSender::OnConflict(const Item& item, std::string_view problem) {
  // In a repeat it is most likely with our own earlier write.
  if (is_repeat_) return;
  session_.events.Add("conflict");
  const absl::Duration now = plan_.batch().clock.Steady();
  if (now < session_.quiet_about_conflicts_until) return;
  session_.quiet_about_conflicts_until = now + kConflictWarningInterval;
  const Record& record = plan_.batch().record(item.record);
  session_.context.log.Warning("record ", record.place(), " leaves its document in ",
                               item.operation.index, " as it is: ", record.Conceal(problem));
}

void BulkSender::OnOutcome(const Item& item, const ItemOutcome& outcome) {
  using enum ItemOutcome::Kind;
  const size_t i = item.record;
  const std::pair<std::string_view, std::string_view> document = {item.operation.index,
                                                                  item.operation.id};
  if (outcome.kind == kLater || outcome.kind == kFenceGone) {
    held_.try_emplace(document, Mark::kPlanned);
    const std::string problem = absl::StrCat("writing ", plan_.batch().record(i).place(), " to ",
                                             item.operation.index, ": ");
    if (outcome.kind == kFenceGone) {
      trouble_ = ReplyLost(problem, "the index or its fence is gone");
    } else if (trouble_.ok()) {
      trouble_ = Unavailable(problem, plan_.batch().record(i).Conceal(outcome.problem));
    }
    if (outcome.kind == kLater) session_.events.Add("deferral");
  }
  if (const auto held = held_.empty() ? held_.end() : held_.find(document); held != held_.end()) {
    // Only the first create of a document counts, so one that is done needs no repeat.
    const bool is_final = item.operation.action == Action::kCreate && outcome.kind == kDone;
    plan_[i].mark = is_final ? Mark::kDelivered : held->second;
  } else if (outcome.kind != kRefused) {
    plan_[i].mark = Mark::kDelivered;
    if (outcome.kind == kConflict) OnConflict(item, outcome.problem);
  } else if (i >= plan_.verdicts().size()) {
    plan_[i].mark = held_[document] = Mark::kOpen;
  } else {
    // A copy will be tried in its place, and that must not undo a later record.
    if (plan_.verdicts().RejectAffectsLater(i)) held_[document] = Mark::kOpen;
    plan_.Reject(i, absl::StrCat("index ", item.operation.index, ": ", outcome.problem));
    // The same holds for each record of a run on which the connector stops.
    for (rejected_.push_back(&item);
         !rejected_.empty() && rejected_.back()->record >= plan_.verdicts().size();
         rejected_.pop_back())
      held_[{rejected_.back()->operation.index, rejected_.back()->operation.id}] = Mark::kOpen;
  }
}

absl::StatusOr<size_t> BulkSender::SendFirstOf(absl::Span<const Item> rest) {
  Request request = NextRequest(rest);
  RETURN_IF_ERROR(EndAtFirstRefusal(request));
  session_.events.Add("bulk");
  ASSIGN_OR_RETURN(const BulkAnswer answer,
                   SendBulk(session_.cluster, request, BulkMode::kReal, fence_));
  if (answer.kind == BulkAnswer::Kind::kByItem) {
    for (size_t at = 0; at < request.size(); ++at) OnOutcome(*request[at], answer.items[at]);
    session_.request_bytes =
        std::min<size_t>(session_.request_bytes + session_.request_bytes / 8 + 1024,
                         session_.config.max_request_bytes);
    return request.size();
  }
  if (answer.kind == BulkAnswer::Kind::kRefused && request.size() == 1) {
    OnOutcome(*request[0], {ItemOutcome::Kind::kRefused, answer.problem});
    return 1;
  }
  session_.events.Add("split");
  size_t bytes = 0;
  for (const Item* item : request) bytes += BytesOf(*item);
  session_.request_bytes = std::min(session_.request_bytes, bytes / 2);
  if (answer.kind == BulkAnswer::Kind::kOverloaded) return Unavailable(answer.problem);
  return 0;
}

absl::Status BulkSender::Send(absl::Span<const Item> items) {
  while (!items.empty() && items[0].record < plan_.verdicts().size() && trouble_.ok()) {
    const absl::StatusOr<size_t> sent = SendFirstOf(items);
    trouble_.Update(sent.status());
    items.remove_prefix(sent.value_or(0));
  }
  // What is left may not be applied before an item of its document that is planned anew.
  for (const Item& item : items) {
    const auto held = held_.find(
        std::pair<std::string_view, std::string_view>(item.operation.index, item.operation.id));
    if (trouble_.ok() || (held != held_.end() && held->second == Mark::kOpen))
      plan_[item.record].mark = Mark::kOpen;
  }
  return trouble_;
}

}  // namespace oncesink::opensearch_sink
