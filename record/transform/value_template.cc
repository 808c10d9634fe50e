#include "record/transform/value_template.h"

#include <algorithm>

#include "absl/strings/escaping.h"

namespace oncesink::transform {

using config::Node;

absl::StatusOr<std::string_view> FillText(const Template& text, Draft& draft) {
  std::string out;
  Selector::Scratch scratch;
  for (const Template::Part& part : text.parts()) {
    out += part.text;
    if (!part.hole) continue;
    ASSIGN_OR_RETURN(const Value value, part.hole->Pick(draft.record(), scratch));
    if (draft.IsUnavailable(value))
      return BadData("the change event leaves out ", part.hole->selector.text());
    if (value.kind() == Value::Kind::kBytes) {
      out += absl::Base64Escape(value.text());
    } else if (!value.is_nullish()) {
      AppendText(value, out);
    }
    if (out.size() > kMaxRecordBytes) break;
  }
  return draft.Keep(out);
}

bool IsPerEvent(const Template& text) {
  return std::ranges::any_of(text.parts(), [](const Template::Part& part) {
    return part.hole && part.hole->selector.is_per_event();
  });
}

bool CanFill(const Template& text, const Draft& tombstone) {
  return std::ranges::all_of(text.parts(), [&](const Template::Part& part) {
    if (!part.hole) return true;
    const Selector& selector = part.hole->selector;
    if (!selector.reads_row()) return true;
    Selector::Scratch scratch;
    const Value value = selector.Pick(tombstone.record(), scratch);
    const bool null_is_true = part.hole->optional && selector.root() == Selector::Root::kValue &&
                              !tombstone.is_bare() && !tombstone.may_lack_fields();
    return null_is_true ? !value.is_absent() : !value.is_nullish();
  });
}

config::Type<ValueTemplate> ValueTemplate::Type() {
  return {{.name = "JSON template", .schema = "{}", .takes_null = true}, Parse};
}

std::optional<ValueTemplate> ValueTemplate::Parse(const config::Field& field) {
  const Node& node = field.node();
  ValueTemplate parsed;
  parsed.kind_ = node.kind;
  parsed.written_ = node.text;
  if (node.kind == Node::Kind::kString) {
    return Template::Type().parse(field).transform([&](Template text) {
      parsed.text_ = std::move(text);
      return std::move(parsed);
    });
  }
  const bool is_object = node.kind == Node::Kind::kObject;
  bool ok = true;
  for (const Node& child : node.children) {
    std::optional<ValueTemplate> part = Parse(
        is_object ? field.Member(child, child.key) : field.Element(child, parsed.children_.size()));
    const std::optional<Template> name =
        Template::Type().parse(field.Member({Node::Kind::kString, "", child.key}, child.key));
    ok &= part && name;
    parsed.children_.push_back(std::move(part).value_or(ValueTemplate()));
    parsed.children_.back().name_ = name.value_or(Template());
  }
  return ok ? std::optional(std::move(parsed)) : std::nullopt;
}

absl::StatusOr<Value> ValueTemplate::FillString(Draft& draft) const {
  // A delete need not have the fields that only a write uses.
  if (draft.record().is_tombstone() && !CanFill(text_, draft)) return Value::Null();
  const Template::Hole* hole = text_.only_hole();
  if (hole == nullptr) {
    ASSIGN_OR_RETURN(const std::string_view text, FillText(text_, draft));
    return Value::String(text);
  }
  Selector::Scratch scratch;
  ASSIGN_OR_RETURN(const Value value, hole->Pick(draft.record(), scratch));
  if (value.is_absent()) return Value::Null();
  if (value.text().data() != scratch.data()) return value.Named("");
  const bool is_partition = hole->selector.root() == Selector::Root::kPartition;
  const Value number = Value::Number(draft.arena().Copy(value.text()), value.unit());
  if (value.unit() != TimeUnit::kNone) return number;
  return number.As(is_partition ? DeclaredType::kInt32 : DeclaredType::kInt64);
}

absl::StatusOr<Value> ValueTemplate::Fill(Draft& draft) const {
  switch (kind_) {
    case Node::Kind::kNull:
      return Value::Null();
    case Node::Kind::kBool:
      return Value::Bool(written_ == "true");
    case Node::Kind::kNumber:
      return Value::Number(written_);
    case Node::Kind::kString:
      return FillString(draft);
    case Node::Kind::kList:
    case Node::Kind::kObject:
      break;
  }
  const absl::Span<Value> values = draft.arena().Make<Value>(children_.size());
  for (size_t i = 0; i < values.size(); ++i) {
    ASSIGN_OR_RETURN(const Value value, children_[i].Fill(draft));
    ASSIGN_OR_RETURN(const std::string_view name, FillText(children_[i].name_, draft));
    values[i] = value.Named(name);
  }
  return kind_ == Node::Kind::kObject ? Value::Object(values) : Value::Array(values);
}

std::vector<ValueTemplate::Leaf> ValueTemplate::Leaves(const Path& at) const {
  if (children_.empty()) return {{at, this}};
  std::vector<Leaf> leaves;
  for (const ValueTemplate& child : children_) {
    const bool has_fixed_name = !child.name_.parts().empty() && !child.name_.has_holes();
    Path path = at;
    path.push_back(has_fixed_name ? child.name_.parts()[0].text : "*");
    leaves.append_range(child.Leaves(path));
  }
  return leaves;
}

}  // namespace oncesink::transform
