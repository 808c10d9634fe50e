#include "connector/init/topic_facts.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "connector/audit/sample.h"

namespace oncesink::init {
namespace {

constexpr size_t kMostFieldsKnown = 2000;

bool IsNamedAsId(const FieldFacts& field) {
  if (field.names.empty()) return field.selector == "key";
  std::string name = "_";
  AppendSnakeCase(field.names.back(), name);
  return std::ranges::any_of(std::array{"_id", "_uuid", "_guid", "_key", "_no", "_number", "_ref"},
                             [&](std::string_view end) { return name.ends_with(end); });
}

}  // namespace

bool IsNamedForMessage(const FieldFacts& field) {
  constexpr std::array<std::string_view, 9> kEndings = {
      "eventid",  "messageid", "msgid",       "idempotencykey", "dedupid",
      "dedupkey", "eventuuid", "messageuuid", "deduplicationid"};
  std::string letters;
  for (const std::string& name : field.names) letters += audit::LettersOf(name);
  return std::ranges::any_of(kEndings,
                             [&](std::string_view end) { return letters.ends_with(end); });
}

void TopicFacts::Observe(const Arrival& arrival) {
  const Record& record = arrival.record.as_read();
  if (arrival.verdict == Verdict::kRejected && first_problem.empty())
    first_problem = absl::StrCat(record.place(), ": ", arrival.reason);
  if (arrival.verdict != Verdict::kWrite || record.is_tombstone()) return;
  ++records;
  const auto has = [&](std::string_view name) { return !record.value.Field(name).is_absent(); };
  objects += static_cast<int>(record.value.kind() == Value::Kind::kObject);
  with_key += static_cast<int>(record.key_bytes.has_value());
  change_events += static_cast<int>(has("op") && has("source") && (has("after") || has("before")));
  cloud_events += static_cast<int>((has("specversion") && has("source")) ||
                                   std::ranges::contains(record.headers, "ce_id", &Header::name));
  for (const Value& field : record.value.children()) {
    if (own_names.size() < kMostFieldsKnown && !std::ranges::contains(own_names, field.name()))
      own_names.emplace_back(field.name());
  }

  const size_t body = absl::HashOf(record.value_bytes);
  for (const auto& [selector, names, value] : audit::FieldsOf(record)) {
    if (fields.size() == kMostFieldsKnown && !place_of_.contains(selector)) continue;
    const auto [place, is_new] = place_of_.try_emplace(selector, fields.size());
    if (is_new) fields.push_back({selector, {names.begin(), names.end()}});
    FieldFacts& field = fields[place->second];
    ++field.records;
    const size_t first_body =
        field.bodies.try_emplace(absl::HashOf(value.text()), body).first->second;
    field.other_bodies += static_cast<int>(first_body != body);
    const bool is_number = value.kind() == Value::Kind::kNumber;
    field.may_be_id &= value.kind() != Value::Kind::kBool && !value.text().empty() &&
                       !(is_number && value.text().contains('.'));
    if (double number = 0;
        is_number && value.unit() == TimeUnit::kNone && absl::SimpleAtod(value.text(), &number))
      field.largest_bare_number = std::max(field.largest_bare_number.value_or(0), std::abs(number));
  }
}

bool TopicFacts::HasOtherKeysThan(const FieldFacts& field) const {
  const auto is_known = [&](const auto& value) { return field.bodies.contains(value.first); };
  return with_key > 0 && std::ranges::none_of(fields, [&](const FieldFacts& part) {
           return part.selector.starts_with("key") && std::ranges::all_of(part.bodies, is_known);
         });
}

std::vector<const FieldFacts*> TopicFacts::IdCandidates(std::string_view subject) const {
  std::vector<const FieldFacts*> all;
  for (const FieldFacts& field : fields) {
    // A few records may be bad, and a resent message may have a new time in it.
    const bool is_named = IsNamedForMessage(field);
    const bool is_unique =
        is_named ? 2 * field.other_bodies < field.records : field.other_bodies == 0;
    if (field.may_be_id && is_unique && 10 * field.records >= (is_named ? 5 : 9) * records &&
        (is_named || IsNamedAsId(field)))
      all.push_back(&field);
  }
  const std::string topic = audit::LettersOf(subject);
  const auto rank = [&](const FieldFacts* candidate) {
    const FieldFacts& field = *candidate;
    const std::string name = field.names.empty() ? "" : audit::LettersOf(field.names.back());
    // In a topic of payments, paymentId is more likely to be unique than customerId.
    const bool is_own = name.ends_with("id") && topic.contains(name.substr(0, name.size() - 2));
    return std::tuple(!IsNamedForMessage(field), !field.is_in_value(), field.names.size(), !is_own);
  };
  std::ranges::stable_sort(all, {}, rank);
  return all;
}

}  // namespace oncesink::init
