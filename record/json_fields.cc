#include "record/json_fields.h"

namespace oncesink {
namespace {

// Returns whether it has changed `root`.
absl::StatusOr<bool> ParseIn(Value& root, const Selector& field, Arena& arena, JsonParser& json) {
  const Value text = field.PickFrom(root);
  if (text.kind() != Value::Kind::kString && text.kind() != Value::Kind::kBytes) return false;
  // The parser reads past the end, which only an arena allows.
  const absl::StatusOr<Value> parsed = json.Parse(arena.Copy(text.text()), arena);
  RETURN_IF_ERROR(
      At(absl::StrCat(field.text(), ", which format.json_fields names"), parsed.status()));
  root = field.Replace(root, *parsed, arena);
  return true;
}

}  // namespace

absl::Status ParseJsonFields(absl::Span<const Selector> fields, Record& record, Arena& arena,
                             JsonParser& json) {
  Envelope* envelope = nullptr;
  if (record.envelope != nullptr) {
    envelope = &(arena.Make<Envelope>(1)[0] = *record.envelope);
    record.envelope = envelope;
  }
  for (const Selector& field : fields) {
    const bool is_key = field.root() == Selector::Root::kKey;
    ASSIGN_OR_RETURN(const bool has_changed,
                     ParseIn(is_key ? record.key : record.value, field, arena, json));
    if (has_changed) (is_key ? record.key_is_verbatim : record.is_verbatim) = false;
    if (is_key || envelope == nullptr) continue;
    // What does not parse in these is a filler or a marker, and stays as it is.
    ParseIn(envelope->deleted_row, field, arena, json).IgnoreError();
    ParseIn(envelope->value_in_ids, field, arena, json).IgnoreError();
  }
  return absl::OkStatus();
}

}  // namespace oncesink
