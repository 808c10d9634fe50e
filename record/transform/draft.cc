#include "record/transform/draft.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "base/text.h"

namespace oncesink::transform {
namespace {

// Each edit of a large container copies it.
constexpr size_t kMostWorkingBytes = 4 * kMaxRecordBytes;

std::string_view KindName(const Value& value) {
  constexpr std::array kNames = {"nothing",  "null",        "a boolean", "a number",
                                 "a string", "binary data", "an array",  "an object"};
  return kNames.at(std::to_underlying(value.kind()));
}

}  // namespace

Value WithChildren(const Value& container, absl::Span<const Value> children) {
  const bool is_typed = container.type() != DeclaredType::kNone;
  if (container.kind() != Value::Kind::kArray)
    return Value::Object(children).As(is_typed ? DeclaredType::kStructure : DeclaredType::kNone);
  const Value array = Value::Array(children);
  if (!is_typed) return array;
  const bool are_alike = !children.empty() && std::ranges::all_of(children, [&](const Value& item) {
    return item.type() == children[0].type();
  });
  return array.As(are_alike ? ArrayOf(children[0].type()) : DeclaredType::kStructure);
}

absl::Status CheckStepFits(const Selector& field, size_t depth, const Value& part) {
  const bool wants_object = std::holds_alternative<std::string>(field.steps()[depth]);
  if (part.kind() == (wants_object ? Value::Kind::kObject : Value::Kind::kArray) ||
      part.is_nullish())
    return absl::OkStatus();
  const std::string place = field.TextUpTo(depth);
  if (LooksLikeDocument(part)) {
    return BadData(place, " is a string; to read the JSON that it holds, add ", place,
                   " to format.json_fields");
  }
  if (!wants_object) return BadData(place, " is ", KindName(part), ", not an array");
  if (!part.is_container()) return absl::OkStatus();
  return BadData(place, " is an array; to reach into its items, write ", place, "[*]");
}

// Follows one selector down, and rebuilds the containers on the way back.
class Draft::Editor {
 public:
  Editor(Draft& draft, const Selector& field, size_t end, IfAbsent if_absent, Change change)
      : draft_(draft),
        field_(field),
        end_(end),
        creates_(if_absent == IfAbsent::kCreate),
        must_be_sure_(if_absent == IfAbsent::kPassIfSure),
        change_(change) {}

  // Returns whether the change was applied anywhere.
  absl::StatusOr<bool> Edit(Value& part, size_t depth) {
    if (depth == end_) {
      if (part.is_absent() && !creates_) return false;
      RETURN_IF_ERROR(change_(part));
      return true;
    }
    if (draft_.IsUnavailable(part)) return false;
    RETURN_IF_ERROR(CheckStepFits(field_, depth, part));
    const auto* name = std::get_if<std::string>(&field_.steps()[depth]);
    return name != nullptr ? EditField(part, *name, depth) : EditItems(part, depth);
  }

 private:
  absl::StatusOr<bool> EditField(Value& object, const std::string& name, size_t depth) {
    if (!object.is_container() && !object.is_nullish()) {
      if (!creates_ && !must_be_sure_) return false;
      return BadData(field_.TextUpTo(depth), " is ", KindName(object), ", which has no fields");
    }
    // A table would take it for the same column.
    for (const Value& field : must_be_sure_ ? object.children() : absl::Span<const Value>()) {
      if (absl::EqualsIgnoreCase(field.name(), name) && field.name() != name) {
        return BadData(field_.text(), " is spelled ", Quoted(field.name()),
                       " here; name it so, or put a step of type case first");
      }
    }
    Value child = object.Field(name);
    ASSIGN_OR_RETURN(const bool is_changed, Edit(child, depth + 1));
    if (!is_changed) return false;

    const absl::Span<Value> fields = draft_.arena().Make<Value>(object.children().size() + 1);
    size_t count = 0;
    // A repeated field keeps only its last value. An earlier one would not be hashed.
    for (const Value& field : object.children()) {
      if (field.name() != name) {
        fields[count++] = field;
      } else if (!child.is_absent()) {
        fields[count++] = std::exchange(child, {}).Named(field.name());
      }
    }
    if (!child.is_absent()) fields[count++] = child.Named(name);
    object = WithChildren(object, fields.first(count));
    return true;
  }

  absl::StatusOr<bool> EditItems(Value& array, size_t depth) {
    const auto* index = std::get_if<size_t>(&field_.steps()[depth]);
    if (index != nullptr && *index >= array.children().size() && creates_)
      return BadData(field_.TextUpTo(depth), " has no item ", *index);
    const absl::Span<Value> items = draft_.arena().CopyAll(array.children());
    bool is_changed = false;
    for (size_t i = 0; i < items.size(); ++i) {
      if (index != nullptr && i != *index) continue;
      ASSIGN_OR_RETURN(const bool is_item_changed, Edit(items[i], depth + 1));
      is_changed |= is_item_changed;
    }
    if (!is_changed) return false;
    const size_t removed = std::ranges::remove_if(items, &Value::is_absent).size();
    array = WithChildren(array, items.first(items.size() - removed));
    return true;
  }

  Draft& draft_;
  const Selector& field_;
  const size_t end_;
  const bool creates_;
  const bool must_be_sure_;
  const Change change_;
};

Draft::Draft(const Record& record, ValueMaker& make, const UnavailableMarker& marker,
             bool is_discreet)
    : make_(make),
      marker_(marker),
      is_discreet_(is_discreet),
      arena_at_start_(make.arena().bytes_used()),
      envelope_(record.envelope),
      row_is_in_envelope_(record.is_tombstone() && record.envelope != nullptr),
      record_(record),
      shaping_{.original = record, .topic = record.partition->topic} {
  record_.shaping = &shaping_;
  if (record.is_tombstone()) record_.value = record.deleted_row();
  if (envelope_ == nullptr || envelope_->unavailable.is_absent()) return;
  // They go through the steps too, so that they get their new names and no default.
  absl::InlinedVector<Value, 16> fields(record.value.children().begin(),
                                        record.value.children().end());
  std::ranges::copy(envelope_->unavailable.children(), std::back_inserter(fields));
  record_.value = WithChildren(record.value, arena().CopyAll<Value>(fields));
}

Record Draft::Finish() const {
  Record done = record_;
  done.shaping = nullptr;
  if (done.value.is_absent()) done.value = Value::Null();
  if (envelope_ == nullptr || (!row_is_in_envelope_ && envelope_->unavailable.is_absent()))
    return done;
  Envelope& envelope = arena().Make<Envelope>(1)[0] = *envelope_;
  done.envelope = &envelope;
  if (row_is_in_envelope_) {
    envelope.deleted_row = std::exchange(done.value, Value::Null());
  } else {
    const UnavailableMarker::Row row = marker_.Split(done.value, arena());
    done.value = row.known;
    envelope.unavailable = row.unavailable;
  }
  return done;
}

absl::Status Draft::Edit(const Selector& field, size_t depth, IfAbsent if_absent, Change change) {
  if (field.root() == Selector::Root::kHeaders)
    return EditHeader(std::get<std::string>(field.steps()[0]), if_absent, change);
  const bool is_key = field.root() == Selector::Root::kKey;
  if (!is_key && is_bare()) return absl::OkStatus();
  Value& root = is_key ? record_.key : record_.value;
  RETURN_IF_ERROR(Editor(*this, field, depth, if_absent, change).Edit(root, 0).status());
  root = (root.is_absent() ? Value::Null() : root).Named("");
  if (arena().bytes_used() - arena_at_start_ <= kMostWorkingBytes) return absl::OkStatus();
  return BadData("the steps need more than ", kMostWorkingBytes >> 20, " MiB for this record");
}

absl::Status Draft::EditHeader(const std::string& name, IfAbsent if_absent, Change change) {
  absl::InlinedVector<Header, 8> headers;
  const auto edit = [&](Value value) -> absl::Status {
    RETURN_IF_ERROR(change(value));
    if (value.is_absent()) return absl::OkStatus();
    Header& header = headers.emplace_back(name);
    if (value.is_nullish()) return absl::OkStatus();
    std::string text;
    AppendText(value, text);
    header.value = arena().Copy(text);
    return absl::OkStatus();
  };
  bool is_found = false;
  for (const Header& header : record_.headers) {
    if (header.name != name) {
      headers.push_back(header);
      continue;
    }
    is_found = true;
    RETURN_IF_ERROR(edit(header.value ? Value::StringOrBytes(*header.value) : Value::Null()));
  }
  if (!is_found && if_absent != IfAbsent::kCreate) return absl::OkStatus();
  if (!is_found) RETURN_IF_ERROR(edit({}));
  set_headers(headers);
  return absl::OkStatus();
}

void Draft::set_topic(std::string_view topic, bool is_from_content) {
  shaping_.topic = arena().Copy(topic);
  shaping_.topic_is_from_content |= is_from_content;
}

void Draft::Doubt(std::string_view reason) {
  if (shaping_.doubt.empty()) shaping_.doubt = arena().Copy(reason);
}

void Draft::Hide(const Value& value) {
  if (!value.is_container()) hidden_.push_back(value.text());
  for (const Value& child : value.children()) Hide(child);
}

absl::Status Draft::Admit(const Value& value, size_t depth, bool is_in_value) {
  // Only a column can be left alone. Anywhere else, the marker would be written as data.
  if (IsUnavailable(value) && !envelope_->unavailable.is_absent() && (depth != 1 || !is_in_value)) {
    return BadData(
        "it needs a large column that the change event leaves out; set REPLICA IDENTITY "
        "FULL on the source table");
  }
  const size_t bytes = value.text().size() + value.name().size();
  RETURN_IF_ERROR(At("the record", make_.Spend(bytes, static_cast<int>(depth))));
  // A batch is bounded by its arena, in which copies take no room of their own.
  arena().Charge(bytes + sizeof(Value));
  for (const Value& child : value.children()) RETURN_IF_ERROR(Admit(child, depth + 1, is_in_value));
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> Draft::Keep(std::string_view text) {
  RETURN_IF_ERROR(At("the record", make_.Spend(text.size(), /*depth=*/0, /*values=*/0)));
  return arena().Copy(text);
}

std::string Draft::Show(const Value& value) const {
  return is_discreet_ ? absl::StrCat("what it holds, ", KindName(value), ",") : Describe(value);
}

}  // namespace oncesink::transform
