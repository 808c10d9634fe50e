#include "sinks/table/key_finder.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "record/decimal.h"
#include "record/envelopes/debezium.h"

namespace oncesink::table {
namespace {

using Root = Selector::Root;

// After that many, the topic's keys are taken to be of another type, and not worth comparing.
constexpr int kMostUnusableKeys = 1000;
// Stored dead letters start with this, and are known by it when they are replayed.
constexpr std::string_view kIsKeyedOtherwise =
    "a tombstone has only its key to find a row by, and this topic is not keyed as the table is: ";

// Whether a write's column would come from its row. With no selector, it does.
bool ReadsRow(const Selector* selector) { return selector == nullptr || selector->reads_row(); }

// What the column would be if a write had this row.
Value FromRow(const Value& row, const Column& column, const Selector* selector) {
  if (selector == nullptr) return FieldLike(row, column.name);
  if (selector->is_whole()) return {};
  const Value after = row.Named("after");
  return selector->PickFrom(selector->root() == Root::kValue ? row : Value::Object({&after, 1}));
}

transform::Path SourceOf(const std::string& column, const Selector* selector) {
  return selector != nullptr ? transform::PathOf(*selector) : transform::Path{"value", column};
}

absl::Status LacksKey(const Column& column, const Value& pick) {
  return BadData("key column ", column.name,
                 pick.is_absent() ? " is in neither the value nor the record's key" : " is null");
}

}  // namespace

Value FieldLike(const Value& object, std::string_view name) {
  if (const Value exact = object.Field(name); !exact.is_absent()) return exact;
  const auto matches = [&](const Value& part) { return absl::EqualsIgnoreCase(part.name(), name); };
  return std::ranges::count_if(object.children(), matches) == 1
             ? *std::ranges::find_if(object.children(), matches)
             : Value();
}

Value PickFor(const Column& column, const Selector& selector, const Record& record,
              Selector::Scratch& scratch) {
  const Value picked = selector.Pick(record, scratch);
  if (column.kind != ColumnKind::kBytes || picked.is_nullish()) return picked;
  if (selector.root() == Root::kHeaders) return Value::Bytes(picked.text());
  if (selector.root() == Root::kKey && selector.is_whole() && record.key_is_verbatim)
    return Value::Bytes(*record.key_bytes);
  if (selector.root() == Root::kValue && selector.is_whole() && record.is_verbatim)
    return Value::Bytes(*record.value_bytes);
  return picked;
}

Value KeyFinder::FromRecordKey(const Record& record, size_t column) const {
  const Column& definition = mapping_.schema.columns[column];
  // All items would get the same.
  if (record.item != nullptr) return {};
  if (record.key.kind() != Value::Kind::kObject) {
    if (mapping_.key.size() != 1 || record.key.is_nullish()) return {};
    return definition.kind == ColumnKind::kBytes && record.key_is_verbatim
               ? Value::Bytes(*record.key_bytes)
               : record.key;
  }
  const Selector* selector = mapping_.selectors[column];
  const std::string_view field =
      selector != nullptr ? selector->value_field().value_or(definition.name) : definition.name;
  for (const std::string_view name : {std::string_view(definition.name), field}) {
    if (const Value exact = record.key.Field(name); !exact.is_absent() && !exact.is_container())
      return exact;
  }
  return FieldLike(record.key, definition.name);
}

// A tombstone has no value, but its key may have the very field that the column is read from.
Value KeyFinder::GuessFromRecordKey(const Record& record, size_t column) const {
  if (const Selector* selector = mapping_.selectors[column];
      selector != nullptr && ReadsRow(selector)) {
    const Value field = FromRow(record.key, mapping_.schema.columns[column], selector);
    if (!field.is_absent()) return field;
  }
  return FromRecordKey(record, column);
}

absl::Status KeyFinder::CompleteWrite(const Record& record, absl::Span<Value> picks) const {
  const Mode mode = mapping_.config->mode;
  for (const size_t column : mapping_.key) {
    const Column& definition = mapping_.schema.columns[column];
    Value& pick = picks[column];
    // When appending, a Kafka key such as a customer's ID must not take the place of a serial.
    const bool server_chooses =
        mode != Mode::kUpdate &&
        (definition.generated || (mode == Mode::kInsert && definition.has_default));
    const KeyFrom from = mapping_.config->key_from;
    if (from == KeyFrom::kKey && mapping_.selectors[column] == nullptr) {
      pick = FromRecordKey(record, column);
    } else if (from == KeyFrom::kEither && pick.is_absent() && !server_chooses) {
      pick = FromRecordKey(record, column);
      if (!pick.is_nullish()) RETURN_IF_ERROR(IfShapedAlike(pick, record, column).status());
    }
    if (!pick.is_nullish() || mode == Mode::kInsert) continue;
    if (pick.is_absent() && (definition.has_default || definition.generated) &&
        mode != Mode::kUpdate)
      continue;
    return LacksKey(definition, pick);
  }
  return absl::OkStatus();
}

bool KeyFinder::FindsAnotherRow(const Value& guess, const Value& stored, size_t column) {
  if (guess.is_nullish()) return false;
  const bool are_spelled_alike =
      (guess.kind() == Value::Kind::kBytes) == (stored.kind() == Value::Kind::kBytes);
  if (are_spelled_alike && !guess.is_container() && !stored.is_container() &&
      !stored.is_nullish() && guess.text() == stored.text())
    return false;
  std::string guessed;
  // A tombstone with this key would be rejected.
  if (!encode_(column, guess, guessed).ok()) {
    ++unusable_keys_;
    return false;
  }
  if (stored.is_nullish()) return true;
  // A stored form may tell 1.0 from 1.00.
  if (mapping_.schema.columns[column].kind == ColumnKind::kDecimal && Decimal::Parse(guess.text()))
    return Decimal::Parse(guess.text()) != Decimal::Parse(stored.text());
  std::string written;
  return encode_(column, stored, written).ok() && guessed != written;
}

void KeyFinder::ObserveWrite(const Record& record, absl::Span<const Value> picks) {
  if (!mapping_.deletes || record.key.is_nullish() || record.item != nullptr ||
      unusable_keys_ >= kMostUnusableKeys ||
      (!misleading_.empty() && misleading_.contains(record.partition->topic)))
    return;
  for (const size_t column : mapping_.key) {
    const Column& definition = mapping_.schema.columns[column];
    const Selector* selector = mapping_.selectors[column];
    // A tombstone has those too, and needs no guess.
    if (definition.generated ||
        (selector != nullptr && !ReadsRow(selector) && selector->root() != Root::kHeaders))
      continue;
    const Value guess = GuessFromRecordKey(record, column);
    if (!FindsAnotherRow(guess, picks[column], column)) continue;
    // A delete is rejected for that step, whose name tells more.
    if (!IfShapedAlike(guess, record, column).ok()) continue;
    misleading_[record.partition->topic] = record.Conceal(absl::StrCat(
        "record ", record.place(), " has ", Describe(guess), " in its key, and its row has ",
        picks[column].is_absent() ? "a default" : Describe(picks[column]), " in column ",
        definition.name));
    return;
  }
}

// The guess is from the record's key.
absl::StatusOr<Value> KeyFinder::IfShapedAlike(const Value& guess, const Record& record,
                                               size_t column) const {
  if (lineage_.alterations.empty()) return guess;
  const std::string& name = mapping_.schema.columns[column].name;
  const Selector* selector = mapping_.selectors[column];
  transform::Path in_key = {"key"};
  if (record.key.kind() == Value::Kind::kObject && (selector == nullptr || selector->depth() == 1))
    in_key.emplace_back(guess.name());
  const std::optional<size_t> step = lineage_.FindUnshared(SourceOf(name, selector), in_key);
  if (!step) return guess;
  const bool is_delete = record.is_tombstone();
  return BadData("key column ", name, " is changed by transform[", *step, "], which this ",
                 is_delete ? "delete" : "record",
                 "'s key has not been through; have the step change the key too, or ",
                 is_delete ? "set sink.on_tombstone to ignore" : "put the field into the value");
}

absl::StatusOr<bool> KeyFinder::FindDeleted(const Record& record, absl::Span<Value> picks) {
  bool may_be_made_up = false;
  for (const size_t column : mapping_.key) {
    ASSIGN_OR_RETURN(picks[column], FindDeleted(record, column));
    may_be_made_up |= record.envelope != nullptr && record.envelope->may_hold_fillers &&
                      ReadsRow(mapping_.selectors[column]) && MayBeFiller(picks[column]) &&
                      GuessFromRecordKey(record, column).text() != picks[column].text();
  }
  return may_be_made_up;
}

absl::StatusOr<Value> KeyFinder::FindDeleted(const Record& record, size_t column) {
  const Column& definition = mapping_.schema.columns[column];
  const Selector* selector = mapping_.selectors[column];
  if (selector != nullptr && selector->is_per_event()) {
    return BadData("key column ", definition.name, " comes from ", selector->text(),
                   ", in which a delete differs from the write that it undoes; set "
                   "sink.on_tombstone to ignore, or choose another key");
  }
  const Value row = record.deleted_row();
  const bool is_from_key = mapping_.config->key_from == KeyFrom::kKey && selector == nullptr;
  if (is_from_key || record.item != nullptr) {
    const Value pick = is_from_key ? FromRecordKey(record, column)
                       : selector != nullptr
                           ? PickFor(definition, *selector, record, scratch_[column])
                           : FieldLike(row, definition.name);
    if (pick.is_nullish()) return LacksKey(definition, pick);
    return pick;
  }
  const Value own = ReadsRow(selector) ? FromRow(row, definition, selector)
                                       : PickFor(definition, *selector, record, scratch_[column]);
  if (const auto step = lineage_.alterations.empty()
                            ? std::nullopt
                            : lineage_.FindPerEvent(SourceOf(definition.name, selector))) {
    return BadData("key column ", definition.name, " is filled by transform[", *step,
                   "] with something in which a delete differs from the write that it undoes; set "
                   "sink.on_tombstone to ignore, or choose another key");
  }
  if (!own.is_nullish()) return own;

  // The write took the column from its row, so only the same field of the key can stand in.
  if (row.kind() == Value::Kind::kObject && ReadsRow(selector) &&
      (selector != nullptr || !own.is_absent())) {
    if (const Value field = FromRow(record.key, definition, selector); !field.is_nullish())
      return IfShapedAlike(field, record, column);
    return BadData(
        "the delete has key column ", definition.name,
        " neither in the row before it nor in its key; have the source log whole rows, "
        "as with REPLICA IDENTITY FULL, or ",
        mapping_.config->store->declare_writes == nullptr ? "set sink.key to" : "sort the table by",
        " the source's key");
  }
  const Value guess = GuessFromRecordKey(record, column);
  if (guess.is_nullish()) return LacksKey(definition, guess);
  RETURN_IF_ERROR(IfShapedAlike(guess, record, column).status());
  // The worker that replays a letter may not have seen what the one that rejected it had.
  if (record.last_reason != nullptr && record.last_reason->starts_with(kIsKeyedOtherwise))
    return BadData(*record.last_reason);
  if (const auto example = misleading_.find(record.partition->topic);
      example != misleading_.end()) {
    return BadData(kIsKeyedOtherwise, example->second,
                   ". Take the key columns from key in sink.columns, or set sink.on_tombstone to "
                   "ignore");
  }
  return guess;
}

}  // namespace oncesink::table
