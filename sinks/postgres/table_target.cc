#include "sinks/postgres/table_target.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/bytes.h"
#include "base/text.h"
#include "record/envelopes/debezium.h"

namespace oncesink::postgres_sink {
namespace {

namespace oid = postgres::oid;

// Records choose their fields' names, so what is remembered of them needs a bound.
constexpr size_t kMaxRememberedFields = 10'000;
constexpr size_t kMaxWarnings = 1000;
constexpr size_t kMaxRememberedName = 256;

// An optional field is absent from record after record, and is then no misspelling.
constexpr size_t kMaxMissesExamined = 1000;

// Whether they differ only as orderId and order_id do.
bool AreNearlyAlike(std::string_view a, std::string_view b) {
  const auto letters = [](std::string_view name) {
    return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"_", ""}, {"-", ""}, {" ", ""}}));
  };
  return letters(a) == letters(b);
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

TableTarget::TableTarget(Binding binding, const SinkContext& context,
                         MisleadingKeys& misleading_keys)
    : binding_(std::move(binding)),
      context_(context),
      shapes_(binding_),
      key_finder_(binding_, misleading_keys),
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
  if (policy == OnUnknownField::kReject) return BadData(problem(), NearMatch(field.name()));
  if (warned_.size() < kMaxWarnings &&
      warned_.emplace(field.name().substr(0, kMaxRememberedName)).second) {
    const std::string near = NearMatch(field.name());
    context_.log.Warning(problem(), ", which is left out",
                         near.empty() ? "; add the column, or set sink.on_unknown_field" : near);
  }
  return absl::OkStatus();
}

std::string TableTarget::NearMatch(std::string_view field) const {
  for (size_t i = 0; i < picks_.size(); ++i) {
    const Column& column = binding_.table.columns[i];
    if (binding_.selectors[i] != nullptr || column.generated || !picks_[i].is_absent() ||
        !AreNearlyAlike(column.name, field))
      continue;
    return absl::StrCat("; column ", column.name, " nearly matches: to fill it, set sink.columns.",
                        column.name, " to ", Selector::OfField(field).text());
  }
  return "";
}

absl::Status TableTarget::PickSelected(const Record& record) {
  for (size_t column = 0; column < picks_.size(); ++column) {
    const Selector* selector = binding_.selectors[column];
    if (selector == nullptr) continue;
    const Column& definition = binding_.table.columns[column];
    const Value value = PickFor(definition, *selector, record, scratch_[column]);
    if (value.is_absent()) {
      if (const absl::Status reach = selector->CheckReach(record); !reach.ok())
        return At("column " + definition.name, reach);
      WarnOfMisspelling(*selector, column, record);
    }
    // As in value.after.body, where a change event is read with no envelope.
    if (!context_.unavailable.Matches(value)) picks_[column] = value;
  }
  return absl::OkStatus();
}

// The field of the column's own name is not unknown, so nothing else would tell.
void TableTarget::WarnOfMisspelling(const Selector& selector, size_t column, const Record& record) {
  const std::optional<std::string_view> wanted = selector.value_field();
  if (!wanted || misses_examined_ == kMaxMissesExamined) return;
  ++misses_examined_;
  if (!record.value.Field(*wanted).is_absent()) return;
  const std::string& name = binding_.table.columns[column].name;
  for (const Value& field : record.value.children()) {
    if (!AreNearlyAlike(field.name(), *wanted) && !AreNearlyAlike(field.name(), name)) continue;
    if (!IsReadElsewhere(field.name(), *binding_.config) &&
        warned_.emplace(selector.text()).second) {
      context_.log.Warning("sink.columns.", name, " is ", selector.text(), ", which record ",
                           record.place(), " lacks; it has ",
                           Selector::OfField(field.name()).text());
    }
  }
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

// For a value that is no object, and so fills no column by name.
absl::Status TableTarget::CheckIsMapped(const Record& record) const {
  bool wants_a_field = binding_.config->columns.empty();
  for (size_t i = 0; i < picks_.size() && !record.value.is_nullish(); ++i) {
    const Selector* selector = binding_.selectors[i];
    if (selector == nullptr || selector->root() != Selector::Root::kValue) continue;
    if (!picks_[i].is_absent()) return absl::OkStatus();
    wants_a_field |= selector->value_field().has_value();
  }
  if (record.value.is_nullish())
    return BadData(
        "the value is null, not an object whose fields could be columns; a tombstone "
        "has no bytes at all");
  if (!wants_a_field) return absl::OkStatus();
  const bool is_string = record.value.kind() == Value::Kind::kString;
  return BadData("the value is ", is_string ? "the string " : "", Describe(record.value),
                 ", not an object whose fields could be columns; ",
                 is_string ? "if it holds JSON, set format.json_fields to value. Otherwise " : "",
                 "map value as a whole with sink.columns");
}

absl::StatusOr<Action> TableTarget::PickForWrite(const Record& record) {
  const bool is_object = record.value.kind() == Value::Kind::kObject;
  if (is_object) RETURN_IF_ERROR(PickFields(record.value));
  RETURN_IF_ERROR(PickSelected(record));
  if (!is_object) RETURN_IF_ERROR(CheckIsMapped(record));
  RETURN_IF_ERROR(key_finder_.CompleteWrite(record, absl::MakeSpan(picks_)));
  if (!binding_.version) return Action::kWrite;

  Value& version = picks_[*binding_.version];
  const auto is_given = [this](size_t column) { return !picks_[column].is_absent(); };
  if (PicksSnapshotPosition(binding_.version_source, record) &&
      std::ranges::all_of(binding_.key, is_given)) {
    // The rows of an incremental snapshot have none.
    if (version.is_nullish()) version = {};
    return Action::kSnapshot;
  }
  if (!version.is_nullish()) return Action::kWrite;
  return BadData("version column ", binding_.table.columns[*binding_.version].name,
                 " has no value");
}

absl::StatusOr<Action> TableTarget::PickForDelete(const Record& record) {
  if (binding_.version) {
    const Value version = binding_.version_source.Pick(record, scratch_[*binding_.version]);
    if (!version.is_nullish()) picks_[*binding_.version] = version;
  }
  ASSIGN_OR_RETURN(const bool is_doubtful, key_finder_.FindDeleted(record, absl::MakeSpan(picks_)));
  return is_doubtful ? Action::kDoubtfulTombstone : Action::kTombstone;
}

void TableTarget::ObserveReplaced(const Record& record) {
  std::ranges::fill(picks_, Value());
  if (!record.is_tombstone() && PickForWrite(record).ok()) key_finder_.ObserveWrite(record, picks_);
}

absl::Status TableTarget::Build(const Record& record, Row& row, Cells& cells) {
  std::ranges::fill(picks_, Value());
  ASSIGN_OR_RETURN(const Action action,
                   record.is_tombstone() ? PickForDelete(record) : PickForWrite(record));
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
  if (!record.is_tombstone()) key_finder_.ObserveWrite(record, picks_);
  row.shape = &shapes_.For(action, present_);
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
