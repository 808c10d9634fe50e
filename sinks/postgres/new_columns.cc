#include "sinks/postgres/new_columns.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "clients/postgres/wire.h"
#include "sinks/postgres/table_target.h"

namespace oncesink::postgres_sink {
namespace {

using postgres::QuoteName;

// One more than Postgres allows, so that it is the server that refuses.
constexpr size_t kMaxColumns = 1601;
constexpr std::array<std::string_view, 6> kSystemColumns = {"ctid", "xmin", "xmax",
                                                            "cmin", "cmax", "tableoid"};

std::string_view TypeFor(const Value& value, TimeUnit unit) {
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

}  // namespace

NewColumns::Wanted* NewColumns::Want(std::string_view name) {
  if (!CheckName(name).ok() || std::ranges::contains(kSystemColumns, name) ||
      wanted_.size() == kMaxColumns)
    return nullptr;
  const auto [entry, is_new] =
      by_lower_name_.try_emplace(absl::AsciiStrToLower(name), wanted_.size());
  if (is_new) wanted_.push_back({std::string(name)});
  return &wanted_[entry->second];
}

void NewColumns::Observe(std::string_view name, const Value& value) {
  Wanted* wanted = Want(name);
  const auto unit = config_.time_units.find(name);
  const std::string_view type =
      TypeFor(value, unit != config_.time_units.end() ? unit->second : TimeUnit::kNone);
  if (wanted == nullptr || type.empty() || wanted->type == type) return;
  // Values of several kinds: jsonb keeps each as it is.
  wanted->type = wanted->type.empty() ? type : "jsonb";
}

void NewColumns::Observe(const Record& record,
                         absl::FunctionRef<bool(std::string_view)> has_column) {
  Selector::Scratch scratch;
  for (const auto& [name, selector] : config_.columns) {
    if (!has_column(name)) Observe(name, selector.Pick(record, scratch));
  }
  if (record.value.kind() == Value::Kind::kObject) {
    for (const Value& field : record.value.children()) {
      if (has_column(field.name()) || config_.columns.contains(field.name()) ||
          IsReadElsewhere(field.name(), config_))
        continue;
      Observe(field.name(), field);
    }
  }
  for (const std::string& name : config_.key) {
    const Wanted* wanted = has_column(name) ? nullptr : Want(name);
    if (wanted == nullptr || !wanted->type.empty()) continue;
    // A bare key that is all digits today need not be tomorrow.
    Observe(name, record.key.is_container() ? record.key.Field(name) : Value::String(""));
  }
}

std::string NewColumns::CreateTable(const TableName& table) {
  const auto require = [&](std::string_view name, std::string_view type) {
    if (Wanted* wanted = Want(name); wanted != nullptr && wanted->type.empty()) wanted->type = type;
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
    const Wanted* wanted = Want(name);
    *out += QuoteName(wanted != nullptr ? wanted->name : name);
  };
  if (!config_.key.empty())
    parts.push_back(absl::StrCat("PRIMARY KEY (", absl::StrJoin(config_.key, ", ", key_name), ")"));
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
