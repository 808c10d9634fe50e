#include "sinks/postgres/table_target.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/bytes.h"
#include "base/text.h"

namespace oncesink::postgres_sink {
namespace {

namespace oid = postgres::oid;

// Records choose their fields' names, so what is remembered of them needs a bound.
constexpr size_t kMaxRememberedFields = 10'000;
constexpr size_t kMaxWarnings = 1000;
constexpr size_t kMaxRememberedName = 256;

// A key, value or header is its own bytes. Only a JSON string inside one can be base64.
Value RawBytes(const Selector& selector, const Record& record, const Value& picked) {
  if (picked.is_nullish()) return picked;
  if (selector.root() == Selector::Root::kHeaders) return Value::Bytes(picked.text());
  if (selector.root() == Selector::Root::kKey && selector.is_whole() && record.key_is_verbatim)
    return Value::Bytes(*record.key_bytes);
  if (selector.root() == Selector::Root::kValue && selector.is_whole() && record.is_verbatim)
    return Value::Bytes(*record.value_bytes);
  return picked;
}

}  // namespace

bool IsReadElsewhere(std::string_view field, const TableConfig& config) {
  const auto reads = [&](const Selector& selector) {
    return selector.value_field() == field ||
           (selector.root() == Selector::Root::kValue && selector.is_whole());
  };
  return std::ranges::any_of(config.columns,
                             [&](const auto& entry) { return reads(entry.second); }) ||
         std::ranges::any_of(config.table.name().parts(), [&](const Template::Part& part) {
           return part.hole && reads(part.hole->selector);
         });
}

TableTarget::TableTarget(Binding binding, const SinkContext& context)
    : binding_(std::move(binding)),
      context_(context),
      shapes_(binding_),
      picks_(binding_.table.columns.size()),
      scratch_(picks_.size()) {}

std::vector<Destination> TableTarget::Destinations() const {
  std::vector<Destination> all;
  all.reserve(binding_.table.columns.size());
  for (const Column& column : binding_.table.columns) {
    all.push_back({absl::StrCat("column ", column.name, " (", column.declared_type, ")"),
                   &column.type, binding_.encodings[all.size()].binary, !column.has_default});
  }
  return all;
}

void TableTarget::OnNewCommit() {
  Target::OnNewCommit();
  shapes_.Trim();
}

const TableTarget::Match& TableTarget::MatchOf(std::string_view field) {
  // No column has so long a name.
  field = field.substr(0, kMaxRememberedName);
  if (const auto known = matches_.find(field); known != matches_.end()) return known->second;
  if (matches_.size() >= kMaxRememberedFields) matches_.clear();

  using enum Match::Kind;
  const std::vector<size_t> candidates = binding_.Candidates(field);
  Match match = {kAmbiguous};
  if (candidates.empty()) {
    match.kind = IsReadElsewhere(field, *binding_.config) ? kUnused : kUnknown;
  } else if (candidates.size() == 1) {
    match.column = static_cast<uint32_t>(candidates[0]);
    const Column& column = binding_.table.columns[match.column];
    match.kind = column.generated || binding_.selectors[match.column] != nullptr ? kUnused
                 : column.name == field                                          ? kExact
                                                                                 : kIgnoringCase;
  }
  return matches_[field] = match;
}

absl::Status TableTarget::PickFields(const Value& object) {
  bool has_others = false;
  for (const Value& field : object.children()) {
    const Match match = MatchOf(field.name());
    if (match.kind == Match::Kind::kExact) {
      picks_[match.column] = field;
    } else if (match.kind == Match::Kind::kUnknown) {
      RETURN_IF_ERROR(OnUnknown(field));
    } else {
      has_others |= match.kind != Match::Kind::kUnused;
    }
  }
  // Exact names win, so these wait until all of those are known.
  for (size_t i = 0; has_others && i < object.children().size(); ++i) {
    RETURN_IF_ERROR(PickIgnoringCase(object.children()[i], MatchOf(object.children()[i].name())));
  }
  return absl::OkStatus();
}

absl::Status TableTarget::PickIgnoringCase(const Value& field, const Match& match) {
  if (match.kind == Match::Kind::kAmbiguous)
    return BadData("field ", Quoted(field.name()), " matches several columns, and none exactly");
  if (match.kind != Match::Kind::kIgnoringCase) return absl::OkStatus();
  Value& pick = picks_[match.column];
  const std::string& column = binding_.table.columns[match.column].name;
  if (pick.name() == column) return OnUnknown(field);
  if (!pick.is_absent() && pick.name() != field.name()) {
    return BadData("fields ", Quoted(pick.name()), " and ", Quoted(field.name()),
                   " both match column ", column);
  }
  pick = field;
  return absl::OkStatus();
}

absl::Status TableTarget::OnUnknown(const Value& field) {
  const OnUnknownField policy = binding_.config->on_unknown_field.value_or(
      context_.is_replica ? OnUnknownField::kReject : OnUnknownField::kWarn);
  if (policy == OnUnknownField::kIgnore) return absl::OkStatus();
  // A column is added once a value shows its type.
  if (policy == OnUnknownField::kAddColumn && field.is_nullish()) return absl::OkStatus();
  if (std::ranges::contains(context_.id_fields, field.name())) return absl::OkStatus();

  const auto problem = [&] {
    return absl::StrCat("table ", binding_.table.name.shown(), " has no column for field ",
                        Quoted(field.name()));
  };
  if (policy == OnUnknownField::kAddColumn)
    return BadData(problem(),
                   ", and cannot get one: Postgres allows no such name or no more columns, or "
                   "another differs only in case");
  if (policy == OnUnknownField::kReject) return BadData(problem());
  if (warned_.size() < kMaxWarnings &&
      warned_.emplace(field.name().substr(0, kMaxRememberedName)).second) {
    context_.log.Warning(problem(),
                         ", which is left out; add the column, or set sink.on_unknown_field");
  }
  return absl::OkStatus();
}

void TableTarget::PickSelected(const Record& record) {
  for (size_t column = 0; column < picks_.size(); ++column) {
    const Selector* selector = binding_.selectors[column];
    if (selector == nullptr) continue;
    if (record.is_tombstone() && !binding_.is_key(column) && binding_.version != column) continue;
    const Value value = selector->Pick(record, scratch_[column]);
    if (record.is_tombstone() && value.is_nullish()) continue;
    picks_[column] = binding_.table.columns[column].type.oid == oid::kBytea
                         ? RawBytes(*selector, record, value)
                         : value;
  }
}

Value TableTarget::FromRecordKey(const Record& record, size_t column) const {
  const Column& definition = binding_.table.columns[column];
  if (record.key.kind() != Value::Kind::kObject) {
    if (binding_.key.size() != 1 || record.key.is_nullish()) return {};
    return definition.type.oid == oid::kBytea && record.key_is_verbatim
               ? Value::Bytes(*record.key_bytes)
               : record.key;
  }
  // A tombstone has no value, but its key may have the field that the column is read from.
  const Selector* selector = binding_.selectors[column];
  const std::string_view field =
      selector != nullptr ? selector->value_field().value_or(definition.name) : definition.name;
  for (const std::string_view name : {std::string_view(definition.name), field}) {
    if (const Value exact = record.key.Field(name); !exact.is_absent() && !exact.is_container())
      return exact;
  }
  const auto matches = [&](const Value& part) {
    return absl::EqualsIgnoreCase(part.name(), definition.name);
  };
  return std::ranges::count_if(record.key.children(), matches) == 1
             ? *std::ranges::find_if(record.key.children(), matches)
             : Value();
}

absl::Status TableTarget::PickKey(const Record& record) {
  const Mode mode = binding_.config->mode;
  const bool finds_a_row = record.is_tombstone() || mode == Mode::kUpdate;
  for (const size_t column : binding_.key) {
    const Column& definition = binding_.table.columns[column];
    Value& pick = picks_[column];
    // When appending, a Kafka key such as a customer's ID must not take the place of a serial.
    const bool server_chooses =
        !finds_a_row && (definition.generated || (mode == Mode::kInsert && definition.has_default));
    if (pick.is_absent() && !server_chooses) pick = FromRecordKey(record, column);
    if (!pick.is_nullish() || (mode == Mode::kInsert && !finds_a_row)) continue;
    if (pick.is_absent() && (definition.has_default || definition.generated) && !finds_a_row)
      continue;
    return BadData("key column ", definition.name,
                   pick.is_absent() ? " is in neither the value nor the record's key" : " is null");
  }
  return absl::OkStatus();
}

void TableTarget::PickSoftDelete(const Record& record) {
  static const Selector kTimestamp = *Selector::Parse("timestamp");
  const size_t column = *binding_.soft_delete;
  Value& pick = picks_[column];
  if (!pick.is_absent()) return;
  if (!IsTimeType(binding_.table.columns[column].type)) {
    pick = Value::Number(record.is_tombstone() ? "1" : "0");
  } else if (record.is_tombstone()) {
    pick = record.timestamp_ms >= 0 ? kTimestamp.Pick(record, scratch_[column])
                                    : Value::Number("0", TimeUnit::kMillis);
  } else {
    pick = Value::Null();
  }
}

absl::Status TableTarget::CheckPicks(const Record& record) const {
  if (record.is_tombstone()) return absl::OkStatus();
  if (record.value.kind() != Value::Kind::kObject &&
      (record.value.is_nullish() || binding_.config->columns.empty())) {
    return BadData("the value is ", Describe(record.value),
                   ", not an object whose fields could be columns",
                   record.value.is_nullish() ? "; a tombstone has no bytes at all"
                                             : "; map it with sink.columns");
  }
  if (binding_.version && picks_[*binding_.version].is_nullish()) {
    return BadData("version column ", binding_.table.columns[*binding_.version].name,
                   " has no value");
  }
  return absl::OkStatus();
}

absl::Status TableTarget::Build(const Record& record, Row& row, Cells& cells) {
  std::ranges::fill(picks_, Value());
  if (record.value.kind() == Value::Kind::kObject) RETURN_IF_ERROR(PickFields(record.value));
  PickSelected(record);
  RETURN_IF_ERROR(CheckPicks(record));
  RETURN_IF_ERROR(PickKey(record));
  if (binding_.soft_delete) PickSoftDelete(record);

  present_.clear();
  for (uint32_t i = 0; i < picks_.size(); ++i) {
    if (picks_[i].is_absent()) continue;
    const Column& column = binding_.table.columns[i];
    const absl::Status status = cells.Add(row, i, picks_[i], column.type, binding_.encodings[i]);
    if (!status.ok())
      return At(absl::StrCat("column ", column.name, " (", column.declared_type, ")"), status);
    present_.push_back(i);
  }
  if (present_.empty())
    return BadData("no field of the value has a column in ", binding_.table.name.shown());
  row.shape = &shapes_.For(record.is_tombstone() ? Action::kTombstone : Action::kWrite, present_);
  return absl::OkStatus();
}

absl::StatusOr<std::string> TableTarget::Preview(const Record& record) {
  constexpr std::array kVerbs = {"upsert into", "insert into", "insert, unless it is there, into",
                                 "update"};
  if (Ignores(record)) return "";
  Row row;
  Cells cells;
  RETURN_IF_ERROR(Build(record, row, cells));
  std::vector<Value> fields;
  fields.reserve(present_.size());
  for (const uint32_t i : present_)
    fields.push_back(picks_[i].Named(binding_.table.columns[i].name));
  const char* verb = !record.is_tombstone() ? kVerbs.at(std::to_underlying(binding_.config->mode))
                     : binding_.soft_delete ? "mark as deleted in"
                                            : "delete from";
  std::string text = absl::StrCat(verb, " ", binding_.table.name.shown(), " ");
  AppendJson(Value::Object(fields), text);
  return text;
}

std::string TableTarget::KeyOf(const Row& row, const Cells& cells) const {
  constexpr size_t kNumericScaleAt = 6;
  std::string key;
  size_t found = 0;
  for (const Cells::Cell& cell : cells.Of(row)) {
    if (!binding_.is_key(cell.column) || cell.size < 0) continue;
    ++found;
    AppendSized(*cells.Bytes(cell), key);
    // 1.0 and 1.00 differ only in their display scale.
    if (binding_.table.columns[cell.column].type.oid == oid::kNumeric)
      key.replace(key.size() - cell.size + kNumericScaleAt, 2, 2, '\0');
  }
  return found == binding_.key.size() ? key : "";
}

}  // namespace oncesink::postgres_sink
