#include "sinks/postgres/binding.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace oncesink::postgres_sink {
namespace {

namespace oid = postgres::oid;

absl::StatusOr<size_t> Resolve(const Binding& binding, std::string_view name,
                               std::string_view option) {
  const std::vector<size_t> candidates = binding.Candidates(name);
  if (candidates.size() != 1) {
    std::vector<std::string> names;
    names.reserve(binding.table.columns.size());
    for (const Column& column : binding.table.columns) names.push_back(column.name);
    return BadData("table ", binding.table.name.shown(), " has no column ", Quoted(name),
                   ", which sink.", option, " names", Suggestion(name, names));
  }
  if (binding.table.columns[candidates[0]].generated) {
    return BadData("column ", name, " of ", binding.table.name.shown(), " is generated, so sink.",
                   option, " cannot name it");
  }
  return candidates[0];
}

absl::Status BindKey(Binding& binding) {
  const Table& table = binding.table;
  const TableConfig& config = *binding.config;
  for (const std::string& name : config.key) {
    ASSIGN_OR_RETURN(binding.key.emplace_back(), Resolve(binding, name, "key"));
  }
  std::ranges::sort(binding.key);

  const auto primary = std::ranges::find_if(table.unique_indexes, &UniqueIndex::primary);
  if (binding.key.empty() && primary != table.unique_indexes.end() &&
      (primary->arbiter || config.needs_key()))
    binding.key = primary->columns;
  if (binding.key.empty()) {
    if (!config.needs_key()) return absl::OkStatus();
    return BadData("table ", table.name.shown(),
                   " has no primary key; add one, set sink.key to the columns of a unique index, "
                   "or set sink.mode to insert");
  }

  const auto covers = [&](const UniqueIndex& index) { return index.columns == binding.key; };
  const auto usable = [&](const UniqueIndex& index) { return covers(index) && index.arbiter; };
  if (std::ranges::any_of(table.unique_indexes, usable)) return absl::OkStatus();
  const auto name = [&](std::string* out, size_t column) { *out += table.columns[column].name; };
  return BadData("table ", table.name.shown(), " has no unique index on (",
                 absl::StrJoin(binding.key, ", ", name), ")",
                 std::ranges::any_of(table.unique_indexes, covers)
                     ? " that is valid and neither partial nor deferrable"
                     : "",
                 "; add one, or set sink.key");
}

absl::Status BindColumns(Binding& binding, const Encoding& encoding) {
  const TableConfig& config = *binding.config;
  binding.selectors.resize(binding.table.columns.size());
  for (const Column& column : binding.table.columns) {
    binding.encodings.emplace_back(encoding).binary = HasBinaryForm(column.type);
  }
  // A column that add_column has yet to make is no error.
  const auto is_pending = [&](std::string_view name) {
    return config.on_unknown_field == OnUnknownField::kAddColumn &&
           binding.Candidates(name).empty();
  };
  for (const auto& [name, selector] : config.columns) {
    if (is_pending(name)) continue;
    ASSIGN_OR_RETURN(const size_t column, Resolve(binding, name, "columns"));
    binding.selectors[column] = &selector;
  }
  for (const auto& [name, unit] : config.time_units) {
    if (is_pending(name)) continue;
    ASSIGN_OR_RETURN(const size_t column, Resolve(binding, name, "time_units"));
    if (!IsTimeType(binding.table.columns[column].type)) {
      return BadData("sink.time_units names column ", name, ", which is ",
                     binding.table.columns[column].declared_type, " and no date, time or interval");
    }
    binding.encodings[column].unit = unit;
  }
  return absl::OkStatus();
}

absl::Status BindSoftDelete(Binding& binding) {
  ASSIGN_OR_RETURN(binding.soft_delete,
                   Resolve(binding, *binding.config->soft_delete, "soft_delete"));
  const Column& column = binding.table.columns[*binding.soft_delete];
  const bool is_time = column.type.oid == oid::kTimestamp || column.type.oid == oid::kTimestampTz;
  // Kafka's timestamp has milliseconds, which the column may not keep.
  binding.encodings[*binding.soft_delete].round |= is_time;
  if (is_time ? !column.not_null
              : std::ranges::contains(std::array{oid::kBool, oid::kInt2, oid::kInt4, oid::kInt8},
                                      column.type.oid)) {
    return absl::OkStatus();
  }
  return BadData("sink.soft_delete names column ", column.name,
                 ", which must be a boolean, an integer or a nullable timestamp");
}

}  // namespace

Encoding EncodingFor(const TableConfig& config, const SinkContext& context) {
  return {.zone = config.time_zone,
          .round = config.on_precision_loss == OnPrecisionLoss::kRound,
          .bytes_are_hex = context.bytes_are_hex,
          .parses_json_text = config.parses_json_text,
          .is_from_debezium = context.is_replica};
}

std::vector<size_t> Binding::Candidates(std::string_view name) const {
  std::vector<size_t> candidates;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    if (table.columns[i].name == name) return {i};
    if (absl::EqualsIgnoreCase(table.columns[i].name, name)) candidates.push_back(i);
  }
  return candidates;
}

absl::StatusOr<Binding> Binding::Make(const TableConfig& config, const SinkContext& context,
                                      Table table) {
  Binding binding = {&config, std::move(table)};
  RETURN_IF_ERROR(BindKey(binding));
  RETURN_IF_ERROR(BindColumns(binding, EncodingFor(config, context)));
  if (config.has_version()) {
    ASSIGN_OR_RETURN(binding.version, Resolve(binding, *config.version, "version"));
    const Selector* selector = binding.selectors[*binding.version];
    binding.version_source = selector != nullptr
                                 ? *selector
                                 : Selector::OfField(binding.table.columns[*binding.version].name);
  }
  if (config.soft_delete) RETURN_IF_ERROR(BindSoftDelete(binding));
  if (binding.version &&
      (binding.is_key(*binding.version) || binding.version == binding.soft_delete)) {
    return BadData(
        "sink.version must name a column of its own, neither a key nor the one of soft_delete");
  }
  const bool deletes_by_default =
      (config.mode != Mode::kInsert || config.soft_delete) && !binding.key.empty();
  binding.deletes =
      config.on_tombstone ? config.on_tombstone == OnTombstone::kDelete : deletes_by_default;
  return binding;
}

absl::StatusOr<std::vector<std::string>> CheckFitness(const Binding& binding,
                                                      bool value_has_fields) {
  const Table& table = binding.table;
  const TableConfig& config = *binding.config;
  const bool overwrites = config.mode == Mode::kUpsert || config.mode == Mode::kUpdate;
  const bool lacks_delete = binding.deletes && !binding.soft_delete && !table.can_delete;
  std::vector<std::string_view> missing;
  if (!table.can_select && (config.mode == Mode::kInsert ? binding.deletes : !binding.key.empty()))
    missing.emplace_back("SELECT");
  if (!table.can_insert && config.mode != Mode::kUpdate) missing.emplace_back("INSERT");
  if (!table.can_update && (overwrites || binding.soft_delete)) missing.emplace_back("UPDATE");
  if (lacks_delete && config.on_tombstone) missing.emplace_back("DELETE");
  if (!missing.empty()) {
    return NeedsOperator("this role lacks rights; run: GRANT ", absl::StrJoin(missing, ", "),
                         " ON ", table.name.quoted(), " TO <role>");
  }
  if (config.on_unknown_field == OnUnknownField::kAddColumn && !table.is_owner) {
    return NeedsOperator("on_unknown_field add_column needs this role to own ", table.name.shown());
  }

  std::vector<std::string> notes;
  if (lacks_delete) {
    notes.push_back(absl::StrCat("this role may not DELETE from ", table.name.shown(),
                                 ", so a tombstone would hold up the connector; grant it, or set "
                                 "sink.on_tombstone to ignore"));
  }
  if (binding.version && std::ranges::contains(std::array{oid::kText, oid::kVarchar, oid::kBpchar},
                                               table.columns[*binding.version].type.oid)) {
    notes.push_back(absl::StrCat("version column ", table.columns[*binding.version].name,
                                 " compares as text, where \"9\" is higher than \"10\""));
  }
  if (table.unlogged)
    notes.push_back(
        absl::StrCat(table.name.shown(),
                     " is unlogged: a crash empties it while the ledger keeps its positions"));
  for (size_t i = 0; i < table.columns.size() && config.mode != Mode::kUpdate; ++i) {
    const Column& column = table.columns[i];
    if (column.lacks_sequence_right)
      notes.push_back(absl::StrCat("this role lacks USAGE on the sequence of ", table.name.shown(),
                                   ".", column.name));
    const bool has_source = value_has_fields || binding.selectors[i] != nullptr ||
                            binding.is_key(i) || binding.soft_delete == i;
    if (column.is_required() && !has_source && !table.has_triggers) {
      return NeedsOperator("column ", column.name, " of ", table.name.shown(),
                           " is required, and nothing fills it; add it to sink.columns");
    }
  }
  return notes;
}

}  // namespace oncesink::postgres_sink
