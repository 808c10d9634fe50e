#include "sinks/http/response_rules.h"

#include <algorithm>

#include "base/text.h"

namespace oncesink::http_sink {
namespace {

using Kind = planned::Answer::Kind;

bool IsOnItem(const Condition& condition) {
  return condition.field.root() == Selector::Root::kValue;
}

bool TestsItems(const Filter& filter) { return std::ranges::any_of(filter.conditions, IsOnItem); }

// With no item, only a filter that needs none can hold.
bool HoldsFor(const Filter& filter, const Value& body, const Value& item) {
  return !filter.conditions.empty() && (!item.is_absent() || !TestsItems(filter)) &&
         filter.Passes({.value_bytes = "", .key = body, .value = item});
}

// A field is often absent or null in a good answer. But what is there must be able to hold it.
absl::Status CheckShape(const Selector& field, Value part) {
  for (size_t depth = 0; depth < field.depth() && (depth == 0 || !part.is_nullish()); ++depth) {
    const auto* name = std::get_if<std::string>(&field.steps()[depth]);
    if (part.kind() != (name != nullptr ? Value::Kind::kObject : Value::Kind::kArray))
      return BadData(field.TextUpTo(depth), " is not an ", name != nullptr ? "object" : "array");
    part = name != nullptr ? part.Field(*name) : part.Item(std::get<size_t>(field.steps()[depth]));
  }
  return absl::OkStatus();
}

// With no item, it leaves out the conditions on one.
absl::Status CheckShapes(const ResponseRules& rules, const Value& body, const Value& item) {
  for (const Filter* filter : {&rules.retry, &rules.reject, &rules.success}) {
    for (const Condition& condition : filter->conditions) {
      const Value& root = IsOnItem(condition) ? item : body;
      if (!root.is_absent()) RETURN_IF_ERROR(CheckShape(condition.field, root));
    }
  }
  return absl::OkStatus();
}

// It fails if the answer says neither that the record took effect, nor that it did not.
absl::StatusOr<Kind> OutcomeFor(const ResponseRules& rules, const Value& body, const Value& item) {
  RETURN_IF_ERROR(CheckShapes(rules, body, item));
  if (HoldsFor(rules.retry, body, item)) return Kind::kFailed;
  if (HoldsFor(rules.reject, body, item)) return Kind::kRefused;
  if (rules.success.conditions.empty() || HoldsFor(rules.success, body, item))
    return Kind::kDelivered;
  return BadData("none of the response conditions holds");
}

// Fills in the answer's kind, and the kinds of its items.
absl::Status Decide(const ResponseRules& rules, const Value& body, size_t records,
                    planned::Answer& answer) {
  if (!rules.items) {
    ASSIGN_OR_RETURN(answer.kind, OutcomeFor(rules, body, {}));
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(CheckShapes(rules, body, {}));
  const Value items = rules.items->PickFrom(body);
  if (items.kind() == Value::Kind::kArray && items.children().size() == records) {
    // Some of the records may have taken effect, or none.
    if (HoldsFor(rules.reject, body, {}))
      return BadData("it lists items, and response.reject tests none of them");
    for (const Value& item : items.children()) {
      const absl::StatusOr<Kind> kind = OutcomeFor(rules, body, item);
      if (!kind.ok())
        return BadData(kind.status().message(), " in ", rules.items->text(), "[",
                       answer.items.size(), "]");
      answer.items.push_back({*kind});
    }
    answer.kind = Kind::kByItem;
    return absl::OkStatus();
  }
  // A receiver that turns down the whole request lists no items.
  const bool may_be_whole = body.is_container() && items.children().empty();
  if (may_be_whole && HoldsFor(rules.retry, body, {})) return absl::OkStatus();
  if (may_be_whole && HoldsFor(rules.reject, body, {})) {
    answer.kind = Kind::kRefused;
    return absl::OkStatus();
  }
  if (items.kind() != Value::Kind::kArray) return BadData(rules.items->text(), " is not an array");
  return BadData(rules.items->text(), " has ", Counted(std::ssize(items.children()), "item"),
                 " for ", Counted(static_cast<int64_t>(records), "record"));
}

}  // namespace

void DeclareResponseRules(config::Options& options, ResponseRules& rules) {
  using config::Unset;
  constexpr auto kDialect = Selector::Dialect::kOfResponse;
  options.Add("response.items", rules.items, Selector::TypeIn(kDialect), Unset(),
              "An array such as `response.results`, with one item for each record, in order. The "
              "conditions can then test `item.…`, and settle each record by itself.");
  options.Add("response.retry", rules.retry, Filter::TypeIn(kDialect), Unset(),
              "[Conditions](http-batches.md#errors-inside-a-200) on `response.…`, the JSON body of "
              "a successful answer. If all hold, it is sent again.");
  options.Add("response.reject", rules.reject, Filter::TypeIn(kDialect), Unset(),
              "Otherwise, if all of these hold, it is a dead letter.");
  options.Add("response.success", rules.success, Filter::TypeIn(kDialect),
              Unset("any other answer of the right shape"),
              "Otherwise it is delivered only if all of these hold.");
}

void CheckResponseRules(const config::Options& options, const ResponseRules& rules) {
  if (rules.items && rules.items->root() == Selector::Root::kValue)
    options.Fail("response.items", "must start with response");
  bool tests_items = false;
  for (const auto& [key, filter] : {std::pair{"response.retry", &rules.retry},
                                    {"response.reject", &rules.reject},
                                    {"response.success", &rules.success}}) {
    if (options.Has(key) && !options.Parsed(key)) return;
    tests_items |= TestsItems(*filter);
    if (TestsItems(*filter) && !rules.items && !options.Has("response.items"))
      options.Fail(key, "tests item, so it needs response.items");
  }
  if (rules.items && !tests_items)
    options.Fail("response.items",
                 "needs a condition on item, such as "
                 R"("reject": {"field": "item.error", "exists": true})");
}

absl::StatusOr<Value> ResponseReader::Parse(const http::Response& response) {
  if (response.body.size() > kLargestResponse)
    return BadData("it is larger than ", kLargestResponse >> 20, " MiB");
  if (!response.error.empty()) return BadData("it was cut short: ", response.error);
  arena_.Clear();
  absl::StatusOr<Value> body = parser_.Parse(arena_.Copy(response.body), arena_);
  return body.ok() ? body : BadData("it is not JSON");
}

planned::Answer ResponseReader::Read(const ResponseRules& rules, const http::Response& response,
                                     size_t records) {
  planned::Answer answer = {.id = planned::RequestId{std::to_underlying(response.ticket)},
                            .retry_after = response.retry_after};
  const absl::StatusOr<Value> body = Parse(response);
  if (const absl::Status status = body.ok() ? Decide(rules, *body, records, answer) : body.status();
      !status.ok()) {
    answer.items.clear();
    answer.problem = absl::StrCat("the answer is not as sink.response expects, since ",
                                  status.message(), ": ", response.Describe(masks_));
  } else if (answer.kind == Kind::kFailed || answer.kind == Kind::kRefused) {
    answer.problem = response.Describe(masks_);
  }
  for (size_t i = 0; i < answer.items.size(); ++i) {
    if (answer.items[i].kind == Kind::kDelivered) continue;
    http::Response own = {.status = response.status};
    AppendJson(rules.items->PickFrom(*body).Item(i), own.body);
    answer.items[i].problem = own.Describe(masks_);
  }
  return answer;
}

}  // namespace oncesink::http_sink
