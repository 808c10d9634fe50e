#include "record/filter.h"

#include <algorithm>

#include "record/decimal.h"

namespace oncesink {
namespace {

using config::Field;
using config::Node;

config::Type<Condition::Literal> LiteralType() {
  return {{.name = "value",
           .schema = R"({"type": ["string", "number", "boolean", "null"]})",
           .takes_null = true,
           .exposure = {config::Visibility::kPlain}},
          [](const Field& field) -> std::optional<Condition::Literal> {
            if (field.node().kind == Node::Kind::kNull) return Condition::Literal();
            return field.Text().transform(
                [](const std::string& text) { return Condition::Literal(text); });
          }};
}

config::Type<std::vector<Condition::Literal>> OneLiteral() {
  return {LiteralType().shape, [](const Field& field) {
            return LiteralType().parse(field).transform(
                [](const Condition::Literal& literal) { return std::vector{literal}; });
          }};
}

void CheckCondition(const config::Options& options, Condition&) {
  const auto written = [&](std::string_view key) { return options.Has(key); };
  if (std::ranges::count_if(std::array{"equals", "in", "exists", "matches"}, written) != 1) {
    options.Fail("", "a condition takes exactly one of equals, in, exists and matches");
  }
}

bool Equals(const Value& value, const Condition::Literal& literal) {
  if (value.is_nullish() || !literal) return value.is_nullish() && !literal;
  if (value.is_container()) return false;
  if (value.text() == *literal) return true;
  if (value.kind() != Value::Kind::kNumber) return false;
  const std::optional<Decimal> number = Decimal::Parse(*literal);
  return number && number == Decimal::Parse(value.text());
}

bool Applies(const Selector& field, const Record& record) {
  if (field.root() == Selector::Root::kKey) return !record.key.is_absent();
  if (field.root() == Selector::Root::kEnvelope) return record.envelope != nullptr;
  if (field.root() != Selector::Root::kValue) return true;
  return !record.value.is_absent() && (field.is_whole() || !record.is_tombstone());
}

bool Test(const Condition& condition, const Value& value) {
  if (condition.exists) return *condition.exists != value.is_nullish();
  if (condition.matches) {
    return !value.is_nullish() && !value.is_container() &&
           condition.matches->MatchesPart(value.text());
  }
  return std::ranges::any_of(condition.any_of,
                             [&](const auto& literal) { return Equals(value, literal); });
}

bool Holds(const Condition& condition, const Record& record) {
  Selector::Scratch scratch;
  return !Applies(condition.field, record) ||
         Test(condition, condition.field.Pick(record, scratch)) != condition.negated;
}

void DeclareConditionIn(Selector::Dialect dialect, config::Options& options, Condition& condition) {
  using config::Unset;
  options.Add("field", condition.field, Selector::TypeIn(dialect), config::Required(),
              "What is tested.");
  options.Add("equals", condition.any_of, OneLiteral(), Unset(),
              "The field has this value. `7` equals `\"7\"` and `7.0`; `null` also matches an "
              "absent field.");
  options.Add("in", condition.any_of, config::ListOf(LiteralType()), Unset(),
              "The field equals one of these.");
  options.Add("exists", condition.exists, config::Boolean(), Unset(),
              "The field is there and is not null.");
  options.Add("matches", condition.matches,
              config::Plain(config::Parsed<Regex>({"RE2 pattern"}, Regex::Parse)), Unset(),
              "The pattern matches somewhere in the field; anchor it with `^` and `$`.");
  options.Add("not", condition.negated, config::Boolean(), config::Default("false"),
              "Turns the test around.");
}

}  // namespace

void DeclareCondition(config::Options& options, Condition& condition) {
  DeclareConditionIn(Selector::Dialect::kUsual, options, condition);
}

config::Type<Filter> Filter::TypeIn(Selector::Dialect dialect) {
  auto list = config::ListOf(config::ObjectOf<Condition>(
      "condition", std::bind_front(DeclareConditionIn, dialect), CheckCondition));
  return {list.shape, [list](const Field& field) -> std::optional<Filter> {
            if (field.node().kind == Node::Kind::kList && field.node().children.empty())
              return Filter();
            return list.parse(field).transform(
                [](auto conditions) { return Filter{std::move(conditions)}; });
          }};
}

absl::Status Filter::CheckReach(const Record& record) const {
  absl::Status reach;
  for (const Condition& condition : conditions) reach.Update(condition.field.CheckReach(record));
  if (reach.ok()) return reach;
  // If another condition fails, it does not matter what the string holds.
  const auto decides = [&](const Condition& condition) {
    return condition.field.CheckReach(record).ok() && !Holds(condition, record);
  };
  return std::ranges::any_of(conditions, decides) ? absl::OkStatus() : reach;
}

std::optional<bool> Filter::Decide(const Record& record, const Value& row) const {
  const bool may_lack_fields = record.envelope != nullptr && record.envelope->may_hold_fillers;
  std::optional<bool> holds = true;
  for (const Condition& condition : conditions) {
    const Selector& field = condition.field;
    Selector::Scratch scratch;
    Value value = field.Pick(record, scratch);
    if (record.is_tombstone() && field.root() == Selector::Root::kValue) {
      value = field.is_whole() ? Value::Null() : field.PickFrom(row);
      if (!field.is_whole() && (value.is_absent() || (may_lack_fields && value.is_nullish()))) {
        holds.reset();
        continue;
      }
    }
    if (Test(condition, value) == condition.negated) return false;
  }
  return holds;
}

bool Filter::Passes(const Record& record) const {
  return std::ranges::all_of(conditions,
                             [&](const Condition& condition) { return Holds(condition, record); });
}

}  // namespace oncesink
