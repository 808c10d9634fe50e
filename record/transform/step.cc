#include "record/transform/step.h"

#include <set>

namespace oncesink::transform {
namespace {

absl::StatusOr<Selector> ParseField(std::string_view text) {
  using enum Selector::Root;
  ASSIGN_OR_RETURN(Selector field, Selector::ParseIn(Selector::Dialect::kWithEveryItem, text));
  if (field.depth() > kMaxNesting) return BadData("goes more than ", kMaxNesting, " levels deep");
  if (field.root() == kValue || field.root() == kKey || field.root() == kHeaders) return field;
  return BadData(field.text(), " cannot be changed; a field starts with value, key or headers",
                 field.root() == kTopic ? ". Use a step of type topic" : "");
}

}  // namespace

config::Type<Selector> FieldType() {
  return config::Plain(config::Parsed<Selector>({"selector"}, ParseField));
}

config::Type<std::string> TextOrEmpty() {
  return {config::Text().shape, [](const config::Field& field) { return field.Text(); }};
}

namespace internal {

config::Shape ByFieldShape(const config::Shape& value) {
  config::Shape shape = config::internal::MapShape(value);
  shape.name = absl::StrCat("map from selector to ", value.name);
  shape.exposure = {.visibility = config::Visibility::kPlain, .is_json = true};
  return shape;
}

bool ForEachField(const config::Field& map,
                  absl::FunctionRef<bool(Selector, const config::Field&)> visit) {
  if (map.node().kind != config::Node::Kind::kObject || map.node().children.empty()) {
    map.Fail(R"(expected an object whose keys are selectors, as in {"value.id": …})");
    return false;
  }
  bool ok = true;
  std::set<std::string> seen;
  for (const config::Node& node : map.node().children) {
    const config::Field member = map.Member(node, node.key);
    absl::StatusOr<Selector> field = ParseField(node.key);
    if (field.ok() && !seen.insert(field->text()).second) field = BadData("is set twice");
    if (!field.ok()) member.Fail(field.status().message());
    ok &= field.ok() && visit(*std::move(field), member);
  }
  return ok;
}

}  // namespace internal

absl::Status Convert(Draft& draft, const Selector& field, DeclaredType null_type,
                     absl::FunctionRef<absl::StatusOr<Value>(const Value&)> convert,
                     Draft::IfAbsent if_absent) {
  return draft.Edit(field, if_absent, [&](Value& value) -> absl::Status {
    if (value.is_nullish()) {
      if (null_type != DeclaredType::kNone) value = value.As(null_type);
    } else if (!draft.IsUnavailable(value)) {
      const absl::StatusOr<Value> converted = convert(value);
      if (!converted.ok()) return At(field.text(), converted.status());
      value = *converted;
    }
    return absl::OkStatus();
  });
}

std::vector<Alteration> AlterationsOf(absl::Span<const Selector> fields,
                                      const std::string& method) {
  std::vector<Alteration> all;
  all.reserve(fields.size());
  for (const Selector& field : fields) all.push_back({PathOf(field), method});
  return all;
}

}  // namespace oncesink::transform
