#include "sinks/postgres/new_columns.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "clients/postgres/wire.h"
#include "record/decimal.h"
#include "sinks/postgres/table_target.h"

namespace oncesink::postgres_sink {
namespace {

using postgres::QuoteName;

constexpr size_t kMaxColumns = 1600;
constexpr size_t kMaxKeyColumns = 32;
constexpr std::array<std::string_view, 6> kSystemColumns = {"ctid", "xmin", "xmax",
                                                            "cmin", "cmax", "tableoid"};

std::string TypeFor(DeclaredType type) {
  constexpr std::array kNames = {
      "",        "boolean",   "smallint",    "integer",  "bigint", "real",  "double precision",
      "numeric", "text",      "bytea",       "uuid",     "varbit", "date",  "time",
      "timetz",  "timestamp", "timestamptz", "interval", "jsonb",  "jsonb", "jsonb"};
  static_assert(kNames.size() == std::to_underlying(DeclaredType::kStructure) + 1);
  return absl::StrCat(kNames.at(std::to_underlying(ItemOf(type))), IsArray(type) ? "[]" : "");
}

std::string TypeFor(const Value& value, TimeUnit unit) {
  if (value.type() != DeclaredType::kNone && unit == TimeUnit::kNone) return TypeFor(value.type());
  if (value.is_nullish()) return "";
  if (value.unit() != TimeUnit::kNone) unit = value.unit();
  if (unit != TimeUnit::kNone) return unit == TimeUnit::kDays ? "date" : "timestamptz";
  switch (value.kind()) {
    case Value::Kind::kBool:
      return "boolean";
    case Value::Kind::kNumber:
      return "numeric";
    case Value::Kind::kString:
      return "text";
    case Value::Kind::kBytes:
      return "bytea";
    default:
      return "jsonb";
  }
}

// A new table gets these whether or not a record has them.
size_t CountConfigured(const TableConfig& config) {
  return config.time_units.size() + (config.version ? 1 : 0) + (config.soft_delete ? 1 : 0);
}

}  // namespace

NewColumns::NewColumns(const TableConfig& config, size_t existing, ServerNames& names)
    : config_(config),
      room_(kMaxColumns - std::min(existing > 0 ? existing : CountConfigured(config), kMaxColumns)),
      names_(names),
      key_(config.key) {}

absl::StatusOr<bool> NewColumns::CanBeColumn(std::string_view name) {
  if (std::ranges::contains(kSystemColumns, name)) return false;
  const absl::Status status = names_.Check(name);
  if (!IsBadData(status)) RETURN_IF_ERROR(status);
  return status.ok();
}

absl::StatusOr<bool> NewColumns::CanBeKey(const std::vector<std::string>& names) {
  if (names.size() > kMaxKeyColumns) return false;
  std::set<std::string> seen;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const bool possible, CanBeColumn(name));
    if (!possible || !seen.insert(absl::AsciiStrToLower(name)).second) return false;
  }
  return true;
}

NewColumns::Wanted& NewColumns::Want(std::string_view name) {
  const auto [entry, is_new] =
      by_lower_name_.try_emplace(absl::AsciiStrToLower(name), wanted_.size());
  if (is_new) wanted_.push_back({std::string(name)});
  return wanted_[entry->second];
}

// The first value decides, so that the result does not depend on where batches end.
void NewColumns::Observe(std::string_view name, const Value& value) {
  Wanted& wanted = Want(name);
  if (!wanted.type.empty()) return;
  const auto unit = config_.time_units.find(name);
  wanted.type = TypeFor(value, unit != config_.time_units.end() ? unit->second : TimeUnit::kNone);
  // As text, "9" would be higher than "10".
  if (wanted.type == "text" && absl::EqualsIgnoreCase(name, config_.version.value_or(""))) {
    wanted.type = Decimal::Parse(value.text()) ? "numeric" : "timestamptz";
  }
}

absl::Status NewColumns::Observe(const Record& record,
                                 absl::FunctionRef<bool(std::string_view)> has_column) {
  if (record.is_tombstone()) return absl::OkStatus();
  std::vector<Value> found;
  std::vector<Selector::Scratch> scratch(config_.columns.size());
  for (const auto& [name, selector] : config_.columns) {
    if (!has_column(name))
      found.push_back(selector.Pick(record, scratch[found.size()]).Named(name));
  }
  for (const Value& field : record.value.children()) {
    if (record.value.kind() != Value::Kind::kObject || has_column(field.name())) continue;
    if (!config_.columns.contains(field.name()) && !IsReadElsewhere(field.name(), config_))
      found.push_back(field);
  }
  if (record.envelope != nullptr) {
    for (const Value& field : record.envelope->unavailable.children()) {
      if (!has_column(field.name()))
        found.push_back(Value::Null().As(field.type()).Named(field.name()));
    }
  }
  std::vector<std::string> key_names = key_;
  if (key_.empty() && config_.lacks_key_to_create()) {
    for (const Value& field : record.key.children()) key_names.emplace_back(field.name());
    ASSIGN_OR_RETURN(const bool possible, CanBeKey(key_names));
    if (!possible) return absl::OkStatus();
  }
  // A record that will be rejected anyway should leave no column behind.
  for (const std::string& name : key_names) {
    const auto fills = [&](const Value& field) {
      return !field.is_nullish() && absl::EqualsIgnoreCase(field.name(), name);
    };
    if (has_column(name) || std::ranges::any_of(found, fills)) continue;
    const Value key = record.key.is_container() ? record.key.Field(name) : record.key;
    if (key.is_nullish()) return absl::OkStatus();
    // A bare key that is all digits today need not be tomorrow.
    found.push_back((record.key.is_container() ? key : Value::String("")).Named(name));
  }
  const auto is_new = [&](const Value& field) {
    return !by_lower_name_.contains(absl::AsciiStrToLower(field.name()));
  };
  if (wanted_.size() + std::ranges::count_if(found, is_new) > room_) return absl::OkStatus();
  key_ = std::move(key_names);
  for (const Value& field : found) {
    ASSIGN_OR_RETURN(const bool possible, CanBeColumn(field.name()));
    if (possible) Observe(field.name(), field);
  }
  return absl::OkStatus();
}

std::string NewColumns::CreateTable(const TableName& table) {
  if (wanted_.empty()) return "";
  const auto require = [&](std::string_view name, std::string_view type) {
    if (Wanted& wanted = Want(name); wanted.type.empty()) wanted.type = type;
  };
  if (config_.soft_delete) require(*config_.soft_delete, "boolean");
  if (config_.version) require(*config_.version, "numeric");
  for (const auto& [name, unit] : config_.time_units)
    require(name, TypeFor(Value::Number("0"), unit));

  std::vector<std::string> parts;
  parts.reserve(wanted_.size() + 1);
  for (const Wanted& wanted : wanted_)
    parts.push_back(
        absl::StrCat(QuoteName(wanted.name), " ", wanted.type.empty() ? "text" : wanted.type));
  const auto key_name = [&](std::string* out, const std::string& name) {
    *out += QuoteName(Want(name).name);
  };
  if (!key_.empty())
    parts.push_back(absl::StrCat("PRIMARY KEY (", absl::StrJoin(key_, ", ", key_name), ")"));
  return absl::StrCat("CREATE TABLE IF NOT EXISTS ", table.quoted(), " (",
                      absl::StrJoin(parts, ", "), ")");
}

std::string NewColumns::AlterTable(const TableName& table) const {
  std::vector<std::string> parts;
  for (const Wanted& wanted : wanted_) {
    if (!wanted.type.empty())
      parts.push_back(
          absl::StrCat("ADD COLUMN IF NOT EXISTS ", QuoteName(wanted.name), " ", wanted.type));
  }
  return parts.empty()
             ? ""
             : absl::StrCat("ALTER TABLE ", table.quoted(), " ", absl::StrJoin(parts, ", "));
}

}  // namespace oncesink::postgres_sink
