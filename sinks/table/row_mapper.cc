#include "sinks/table/row_mapper.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "record/envelopes/debezium.h"

namespace oncesink::table {
namespace {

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
  const auto child_reads = [&](const TableConfig& child) {
    return reads(*child.each) || std::ranges::any_of(child.columns, [&](const auto& entry) {
             return entry.second.outer_field() == field;
           });
  };
  return std::ranges::any_of(config.children, child_reads) ||
         std::ranges::any_of(config.columns,
                             [&](const auto& entry) { return reads(entry.second); }) ||
         std::ranges::any_of(config.table.name().parts(), [&](const Template::Part& part) {
           return part.hole && reads(part.hole->selector);
         });
}

RowMapper::RowMapper(const Mapping& mapping, const SinkContext& context,
                     MisleadingKeys& misleading_keys, EncodeCell encode)
    : mapping_(mapping),
      context_(context),
      key_finder_(mapping, context.lineage, misleading_keys, std::move(encode)),
      picks_(mapping.schema.columns.size()),
      scratch_(picks_.size()) {}

const RowMapper::Match& RowMapper::MatchOf(std::string_view field) {
  // No column has so long a name.
  field = field.substr(0, kMaxRememberedName);
  if (const auto known = matches_.find(field); known != matches_.end()) return known->second;
  if (matches_.size() >= kMaxRememberedFields) matches_.clear();

  using enum Match::Kind;
  const std::vector<size_t> candidates = mapping_.Candidates(field);
  Match match = {kAmbiguous};
  if (candidates.empty()) {
    match.kind = IsReadElsewhere(field, *mapping_.config) ? kUnused : kUnknown;
  } else if (candidates.size() == 1) {
    match.column = static_cast<uint32_t>(candidates[0]);
    const Column& column = mapping_.schema.columns[match.column];
    match.kind = column.generated || mapping_.selectors[match.column] != nullptr ? kUnused
                 : column.name == field                                          ? kExact
                                                                                 : kIgnoringCase;
  }
  return matches_[field] = match;
}

// A record nearly always has the fields of the one before, in the same order.
RowMapper::Match RowMapper::MatchAt(size_t place, std::string_view field) {
  if (place >= kMaxRememberedFields || field.size() > kMaxRememberedName) return MatchOf(field);
  if (place >= last_fields_.size()) last_fields_.resize(place + 1);
  std::optional<std::pair<std::string, Match>>& last = last_fields_[place];
  if (!last || last->first != field) last.emplace(field, MatchOf(field));
  return last->second;
}

absl::Status RowMapper::PickFields(const Value& object) {
  bool has_others = false;
  size_t place = 0;
  for (const Value& field : object.children()) {
    const Match match = MatchAt(place++, field.name());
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

absl::Status RowMapper::PickIgnoringCase(const Value& field, const Match& match) {
  if (match.kind == Match::Kind::kAmbiguous)
    return BadData("field ", Quoted(field.name()), " matches several columns, and none exactly");
  if (match.kind != Match::Kind::kIgnoringCase) return absl::OkStatus();
  Value& pick = picks_[match.column];
  const std::string& column = mapping_.schema.columns[match.column].name;
  if (pick.name() == column) return OnUnknown(field);
  if (!pick.is_absent() && pick.name() != field.name()) {
    return BadData("fields ", Quoted(pick.name()), " and ", Quoted(field.name()),
                   " both match column ", column);
  }
  pick = field;
  return absl::OkStatus();
}

absl::Status RowMapper::OnUnknown(const Value& field) {
  const OnUnknownField policy = mapping_.config->on_unknown_field.value_or(
      context_.is_replica ? OnUnknownField::kReject : OnUnknownField::kWarn);
  if (policy == OnUnknownField::kIgnore) return absl::OkStatus();
  // A column is added once a value shows its type.
  if (policy == OnUnknownField::kAddColumn && field.is_nullish()) return absl::OkStatus();
  if (std::ranges::contains(context_.id_fields, field.name())) return absl::OkStatus();

  const auto problem = [&] {
    return absl::StrCat("table ", mapping_.schema.name.shown(), " has no column for field ",
                        Quoted(field.name()));
  };
  if (policy == OnUnknownField::kAddColumn)
    return BadData(problem(), ", and cannot get one: ", mapping_.config->store->name,
                   " allows no such name or no more columns, or another differs only in case");
  if (policy == OnUnknownField::kReject) return BadData(problem(), NearMatch(field.name()));
  if (warned_.size() < kMaxWarnings &&
      warned_.emplace(field.name().substr(0, kMaxRememberedName)).second) {
    const std::string near = NearMatch(field.name());
    warnings_.push_back(
        absl::StrCat(problem(), ", which is left out",
                     near.empty() ? "; add the column, or set sink.on_unknown_field" : near));
  }
  return absl::OkStatus();
}

std::string RowMapper::NearMatch(std::string_view field) const {
  for (size_t i = 0; i < picks_.size(); ++i) {
    const Column& column = mapping_.schema.columns[i];
    if (mapping_.selectors[i] != nullptr || column.generated || !picks_[i].is_absent() ||
        !AreNearlyAlike(column.name, field))
      continue;
    return absl::StrCat("; column ", column.name, " nearly matches: to fill it, set sink.columns.",
                        column.name, " to ", Selector::OfField(field).text());
  }
  return "";
}

absl::Status RowMapper::PickSelected(const Record& record) {
  for (size_t column = 0; column < picks_.size(); ++column) {
    const Selector* selector = mapping_.selectors[column];
    if (selector == nullptr) continue;
    const Column& definition = mapping_.schema.columns[column];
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
void RowMapper::WarnOfMisspelling(const Selector& selector, size_t column, const Record& record) {
  const std::optional<std::string_view> wanted = selector.value_field();
  if (!wanted || misses_examined_ == kMaxMissesExamined) return;
  ++misses_examined_;
  if (!record.value.Field(*wanted).is_absent()) return;
  const std::string& name = mapping_.schema.columns[column].name;
  for (const Value& field : record.value.children()) {
    if (!AreNearlyAlike(field.name(), *wanted) && !AreNearlyAlike(field.name(), name)) continue;
    if (!IsReadElsewhere(field.name(), *mapping_.config) &&
        warned_.emplace(selector.text()).second) {
      warnings_.push_back(absl::StrCat("sink.columns.", name, " is ", selector.text(),
                                       ", which record ", record.place(), " lacks; it has ",
                                       Selector::OfField(field.name()).text()));
    }
  }
}

void RowMapper::PickSoftDelete(const Record& record) {
  static const Selector kTimestamp = *Selector::Parse("timestamp");
  const size_t column = *mapping_.soft_delete;
  Value& pick = picks_[column];
  if (!pick.is_absent()) return;
  if (!mapping_.schema.columns[column].holds_times()) {
    pick = Value::Number(record.is_tombstone() ? "1" : "0");
  } else if (record.is_tombstone()) {
    pick = record.timestamp_ms >= 0 ? kTimestamp.Pick(record, scratch_[column])
                                    : Value::Number("0", TimeUnit::kMillis);
  } else {
    pick = Value::Null();
  }
}

// For a value that is no object, and so fills no column by name.
absl::Status RowMapper::CheckIsMapped(const Record& record) const {
  bool wants_a_field = mapping_.config->columns.empty() || record.item != nullptr;
  for (size_t i = 0; i < picks_.size() && !record.value.is_nullish(); ++i) {
    const Selector* selector = mapping_.selectors[i];
    if (selector == nullptr || selector->root() != Selector::Root::kValue) continue;
    if (!picks_[i].is_absent()) return absl::OkStatus();
    wants_a_field |= selector->value_field().has_value();
  }
  if (record.item != nullptr) {
    return BadData(Describe(record.value),
                   " is not an object whose fields could be columns; to store an item whole, "
                   "select item in columns");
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

absl::StatusOr<Action> RowMapper::PickForWrite(const Record& record) {
  const bool is_object = record.value.kind() == Value::Kind::kObject;
  if (is_object) RETURN_IF_ERROR(PickFields(record.value));
  RETURN_IF_ERROR(PickSelected(record));
  if (!is_object) RETURN_IF_ERROR(CheckIsMapped(record));
  RETURN_IF_ERROR(key_finder_.CompleteWrite(record, absl::MakeSpan(picks_)));
  if (!mapping_.version) return Action::kWrite;

  Value& version = picks_[*mapping_.version];
  const auto is_given = [this](size_t column) { return !picks_[column].is_absent(); };
  if (PicksSnapshotPosition(mapping_.version_source, record) &&
      std::ranges::all_of(mapping_.key, is_given)) {
    // The rows of an incremental snapshot have none.
    if (version.is_nullish()) version = {};
    return Action::kSnapshot;
  }
  if (!version.is_nullish()) return Action::kWrite;
  return BadData("version column ", mapping_.schema.columns[*mapping_.version].name,
                 " has no value; if the record has it elsewhere, say where in sink.columns");
}

absl::StatusOr<Action> RowMapper::PickForDelete(const Record& record) {
  if (mapping_.version) {
    const Value version = mapping_.version_source.Pick(record, scratch_[*mapping_.version]);
    if (!version.is_nullish()) picks_[*mapping_.version] = version;
  }
  ASSIGN_OR_RETURN(const bool is_doubtful, key_finder_.FindDeleted(record, absl::MakeSpan(picks_)));
  return is_doubtful ? Action::kDoubtfulTombstone : Action::kTombstone;
}

void RowMapper::ObserveReplaced(const Record& record) {
  std::ranges::fill(picks_, Value());
  if (!record.is_tombstone() && PickForWrite(record).ok()) key_finder_.ObserveWrite(record, picks_);
}

void RowMapper::ObserveConverted(const Record& record) {
  if (!record.is_tombstone()) key_finder_.ObserveWrite(record, picks_);
}

absl::StatusOr<Action> RowMapper::Map(const Record& record) {
  std::ranges::fill(picks_, Value());
  ASSIGN_OR_RETURN(const Action action,
                   record.is_tombstone() ? PickForDelete(record) : PickForWrite(record));
  if (mapping_.soft_delete) PickSoftDelete(record);
  if (std::ranges::all_of(picks_, &Value::is_absent))
    return BadData("no field of the value has a column in ", mapping_.schema.name.shown());
  return action;
}

std::string RowMapper::Preview(const Record& record) const {
  constexpr std::array kVerbs = {"upsert into", "insert into", "insert, unless it is there, into",
                                 "update"};
  std::vector<Value> fields;
  for (size_t i = 0; i < picks_.size(); ++i) {
    if (!picks_[i].is_absent()) fields.push_back(picks_[i].Named(mapping_.schema.columns[i].name));
  }
  const char* verb = kVerbs.at(std::to_underlying(mapping_.config->mode));
  if (record.is_tombstone()) verb = mapping_.soft_delete ? "mark as deleted in" : "delete from";
  std::string text = absl::StrCat(verb, " ", mapping_.schema.name.shown(), " ");
  AppendJson(Value::Object(fields), text);
  return text;
}

}  // namespace oncesink::table
