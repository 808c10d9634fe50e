#include "sinks/table/new_columns.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "record/decimal.h"
#include "sinks/table/row_mapper.h"

namespace oncesink::table {
namespace {

DeclaredType TypeFor(const Value& value, TimeUnit unit) {
  if (value.type() != DeclaredType::kNone && unit == TimeUnit::kNone) return value.type();
  if (value.is_nullish()) return DeclaredType::kNone;
  if (value.unit() != TimeUnit::kNone) unit = value.unit();
  if (unit != TimeUnit::kNone)
    return unit == TimeUnit::kDays ? DeclaredType::kDate : DeclaredType::kInstant;
  switch (value.kind()) {
    case Value::Kind::kBool:
      return DeclaredType::kBool;
    case Value::Kind::kNumber:
      return DeclaredType::kDecimal;
    case Value::Kind::kString:
      return DeclaredType::kText;
    case Value::Kind::kBytes:
      return DeclaredType::kBytes;
    default:
      return DeclaredType::kStructure;
  }
}

// A new table gets these whether or not a record has them.
size_t CountConfigured(const TableConfig& config) {
  return config.time_units.size() + (config.version ? 1 : 0) + (config.soft_delete ? 1 : 0);
}

}  // namespace

NewColumns::NewColumns(const TableConfig& config, size_t existing, CanBeColumn can_be_column)
    : config_(config),
      room_(config.store->max_columns -
            std::min(existing > 0 ? existing : CountConfigured(config), config.store->max_columns)),
      can_be_column_(std::move(can_be_column)),
      key_(config.key) {}

absl::StatusOr<bool> NewColumns::CanBeKey(const std::vector<std::string>& names) {
  if (names.size() > config_.store->max_key_columns) return false;
  std::set<std::string> seen;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const bool possible, can_be_column_(name));
    if (!possible || !seen.insert(absl::AsciiStrToLower(name)).second) return false;
  }
  return true;
}

NewColumn& NewColumns::Want(std::string_view name) {
  const auto [entry, is_new] =
      by_lower_name_.try_emplace(absl::AsciiStrToLower(name), wanted_.size());
  if (is_new) wanted_.push_back({std::string(name)});
  return wanted_[entry->second];
}

// The first value decides, so that the result does not depend on where batches end.
void NewColumns::Observe(std::string_view name, const Value& value) {
  NewColumn& wanted = Want(name);
  if (wanted.type != DeclaredType::kNone) return;
  const auto unit = config_.time_units.find(name);
  wanted.type = TypeFor(value, unit != config_.time_units.end() ? unit->second : TimeUnit::kNone);
  // As text, "9" would be higher than "10".
  if (wanted.type == DeclaredType::kText &&
      absl::EqualsIgnoreCase(name, config_.version.value_or(""))) {
    wanted.type = Decimal::Parse(value.text()) ? DeclaredType::kDecimal : DeclaredType::kInstant;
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
  if (record.envelope != nullptr && record.item == nullptr) {
    for (const Value& field : record.envelope->unavailable.children()) {
      if (!has_column(field.name()))
        found.push_back(Value::Null().As(field.type()).Named(field.name()));
    }
  }
  std::vector<std::string> key_names = key_;
  if (key_.empty() && config_.infers_key()) {
    const Value& part = config_.key_from == KeyFrom::kValue ? record.value : record.key;
    for (const Value& field : part.children()) key_names.emplace_back(field.name());
    ASSIGN_OR_RETURN(const bool possible, CanBeKey(key_names));
    if (!possible || (key_names.empty() && config_.key_from != KeyFrom::kEither))
      return absl::OkStatus();
  }
  // A record that will be rejected anyway should leave no column behind.
  for (const std::string& name : key_names) {
    const auto fills = [&](const Value& field) {
      return !field.is_nullish() && absl::EqualsIgnoreCase(field.name(), name);
    };
    if (has_column(name) || std::ranges::any_of(found, fills)) continue;
    const Value key = record.key.is_container() ? record.key.Field(name) : record.key;
    if (key.is_nullish() || record.item != nullptr) return absl::OkStatus();
    // A bare key that is all digits today need not be tomorrow.
    found.push_back((record.key.is_container() ? key : Value::String("")).Named(name));
  }
  const auto is_new = [&](const Value& field) {
    return !by_lower_name_.contains(absl::AsciiStrToLower(field.name()));
  };
  if (wanted_.size() + std::ranges::count_if(found, is_new) > room_) return absl::OkStatus();
  key_ = std::move(key_names);
  for (const Value& field : found) {
    ASSIGN_OR_RETURN(const bool possible, can_be_column_(field.name()));
    if (possible) Observe(field.name(), field);
  }
  return absl::OkStatus();
}

NewTable NewColumns::ToCreate() {
  if (wanted_.empty()) return {};
  const auto require = [&](std::string_view name, DeclaredType type) {
    if (NewColumn& wanted = Want(name); wanted.type == DeclaredType::kNone) wanted.type = type;
  };
  if (config_.soft_delete) require(*config_.soft_delete, DeclaredType::kBool);
  if (config_.version) require(*config_.version, DeclaredType::kDecimal);
  for (const auto& [name, unit] : config_.time_units)
    require(name, TypeFor(Value::Number("0"), unit));

  NewTable table = {wanted_};
  for (NewColumn& column : table.columns) {
    if (column.type == DeclaredType::kNone) column.type = DeclaredType::kText;
  }
  // The key takes its columns' spelling, which may differ in case.
  for (const std::string& name : key_) table.key.push_back(Want(name).name);
  for (const auto& [name, parents] : config_.parent)
    (config_.position ? table.key : table.index).push_back(Want(name).name);
  if (config_.is_child() && config_.position) table.key.push_back(Want(*config_.position).name);
  return table;
}

std::vector<NewColumn> NewColumns::ToAdd() const {
  std::vector<NewColumn> columns = wanted_;
  std::erase_if(columns,
                [](const NewColumn& column) { return column.type == DeclaredType::kNone; });
  return columns;
}

}  // namespace oncesink::table
