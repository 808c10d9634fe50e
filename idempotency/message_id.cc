#include "idempotency/message_id.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "base/hash.h"

namespace oncesink {
namespace {

constexpr char kTombstoneMark = 't';

// A stored format: see docs/ledger.md. All scalars share a tag, so that 7 and "7" are one ID.
void AppendCanonical(const Value& value, std::string& out) {
  if (value.is_nullish()) {
    out += 'n';
  } else if (uint64_t bits = 0;
             value.was_sent_as_signed() && absl::SimpleAtoi(value.text(), &bits)) {
    AppendCanonical(Value::Number(absl::AlphaNum(static_cast<int64_t>(bits)).Piece()), out);
  } else if (!value.is_container()) {
    out += 's';
    AppendSized(value.text(), out);
  } else if (value.kind() == Value::Kind::kArray) {
    out += 'a';
    AppendVarint(value.children().size(), out);
    for (const Value& item : value.children()) AppendCanonical(item, out);
  } else {
    std::map<std::string_view, const Value*> sorted;
    for (const Value& field : value.children()) sorted[field.name()] = &field;
    out += 'o';
    AppendVarint(sorted.size(), out);
    for (const auto& [name, field] : sorted) {
      AppendSized(name, out);
      AppendCanonical(*field, out);
    }
  }
}

// {"id": null} identifies no more than null does.
bool IsBlank(const Value& value) {
  if (value.is_container()) return std::ranges::all_of(value.children(), IsBlank);
  return value.is_nullish() || value.text().empty();
}

Fingerprint FingerprintOf(std::string_view canonical) {
  Fingerprint fingerprint;
  std::copy_n(StableHash(canonical).begin(), fingerprint.bytes.size(), fingerprint.bytes.begin());
  return fingerprint;
}

}  // namespace

Fingerprint FingerprintOfParts(absl::Span<const Value> parts, bool is_tombstone) {
  std::string canonical;
  for (const Value& part : parts) AppendCanonical(part, canonical);
  if (is_tombstone) canonical += kTombstoneMark;
  return FingerprintOf(canonical);
}

const Selector* MessageId::Gather(const Record& record) {
  if (record.envelope != nullptr && !record.envelope->value_in_ids.is_absent()) {
    const Envelope envelope = {record.envelope->fields_in_ids, record.envelope->identity};
    Record as_in_ids = record;
    as_in_ids.value = record.envelope->value_in_ids;
    as_in_ids.envelope = &envelope;
    return Gather(as_in_ids);
  }
  canonical_.clear();
  Selector::Scratch scratch;
  for (const Selector& part : parts_) {
    const Value value = part.Pick(record, scratch);
    if (IsBlank(value)) return &part;
    AppendCanonical(value, canonical_);
  }
  return nullptr;
}

std::expected<Fingerprint, std::string> MessageId::Of(const Record& record) {
  if (const Selector* blank = Gather(record)) {
    Selector::Scratch scratch;
    const Value value = blank->Pick(record, scratch);
    const char* state = value.is_absent() ? "absent" : value.is_nullish() ? "null" : "empty";
    return std::unexpected(absl::StrCat("no message ID: ", blank->text(), " is ", state));
  }
  // With an ID from the key, a delete would otherwise be a duplicate of the write that it undoes.
  if (record.is_tombstone()) canonical_ += kTombstoneMark;
  return FingerprintOf(canonical_);
}

std::optional<Fingerprint> MessageId::SubjectOf(const Record& record) {
  if (parts_.empty() || Gather(record) != nullptr) return std::nullopt;
  return FingerprintOf(canonical_);
}

std::string MessageId::RecipeHash(absl::Span<const Selector> json_fields) const {
  std::string recipe;
  for (const Selector& part : parts_) AppendSized(part.text(), recipe);
  std::multiset<std::string> parsed;
  for (const Selector& field : json_fields) {
    // An ID inside the string is none until that is parsed, so no stored one can change.
    if (std::ranges::any_of(parts_, [&](const Selector& part) { return part.Contains(field); }))
      parsed.insert(field.text());
  }
  for (const std::string& field : parsed) AppendSized("json " + field, recipe);
  return ShortHash(recipe);
}

}  // namespace oncesink
