#include "sinks/table/mapping.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace oncesink::table {
namespace {

absl::StatusOr<size_t> Resolve(const Mapping& mapping, std::string_view name,
                               std::string_view option) {
  const std::vector<size_t> candidates = mapping.Candidates(name);
  if (candidates.size() != 1) {
    std::vector<std::string> names;
    names.reserve(mapping.schema.columns.size());
    for (const Column& column : mapping.schema.columns) names.push_back(column.name);
    return BadData("table ", mapping.schema.name.shown(), " has no column ", Quoted(name),
                   ", which sink.", option, " names", Suggestion(name, names));
  }
  if (mapping.schema.columns[candidates[0]].generated) {
    return BadData("column ", name, " of ", mapping.schema.name.shown(), " is generated, so sink.",
                   option, " cannot name it");
  }
  return candidates[0];
}

absl::Status MapKey(Mapping& mapping) {
  const Schema& table = mapping.schema;
  const TableConfig& config = *mapping.config;
  for (const std::string& name : config.key) {
    ASSIGN_OR_RETURN(mapping.key.emplace_back(), Resolve(mapping, name, "key"));
  }
  std::ranges::sort(mapping.key);

  const auto primary = std::ranges::find_if(table.unique_indexes, &UniqueIndex::primary);
  if (mapping.key.empty() && primary != table.unique_indexes.end() &&
      (primary->finds_rows || config.needs_key()))
    mapping.key = primary->columns;
  if (mapping.key.empty()) {
    if (!config.needs_key()) return absl::OkStatus();
    return BadData("table ", table.name.shown(),
                   " has no primary key; add one, set sink.key to the columns of a unique index, "
                   "or set sink.mode to insert");
  }

  const auto covers = [&](const UniqueIndex& index) { return index.columns == mapping.key; };
  const auto usable = [&](const UniqueIndex& index) { return covers(index) && index.finds_rows; };
  if (std::ranges::any_of(table.unique_indexes, usable)) return absl::OkStatus();
  const auto name = [&](std::string* out, size_t column) { *out += table.columns[column].name; };
  return BadData("table ", table.name.shown(), " has no unique index on (",
                 absl::StrJoin(mapping.key, ", ", name), ")",
                 std::ranges::any_of(table.unique_indexes, covers)
                     ? " that is valid and neither partial nor deferrable"
                     : "",
                 "; add one, or set sink.key");
}

// Returns the key of the config that has made this entry of `columns`.
std::string OptionOf(const Selector& selector, const TableConfig& config) {
  const Selector::Root root = selector.root();
  return absl::StrCat(config.is_child() ? "children[]." : "",
                      root == Selector::Root::kParentKey  ? "parent"
                      : root == Selector::Root::kPosition ? "position"
                                                          : "columns");
}

absl::Status MapColumns(Mapping& mapping, const ValueRules& rules) {
  const TableConfig& config = *mapping.config;
  mapping.selectors.resize(mapping.schema.columns.size());
  mapping.rules.assign(mapping.schema.columns.size(), rules);
  // A column that add_column has yet to make is no error.
  const auto is_pending = [&](std::string_view name) {
    return config.on_unknown_field == OnUnknownField::kAddColumn &&
           mapping.Candidates(name).empty();
  };
  for (const auto& [name, selector] : config.columns) {
    if (is_pending(name)) continue;
    ASSIGN_OR_RETURN(const size_t column, Resolve(mapping, name, OptionOf(selector, config)));
    mapping.selectors[column] = &selector;
  }
  for (const auto& [name, unit] : config.time_units) {
    if (is_pending(name)) continue;
    ASSIGN_OR_RETURN(const size_t column, Resolve(mapping, name, "time_units"));
    if (!mapping.schema.columns[column].holds_times()) {
      return BadData("sink.time_units names column ", name, ", which is ",
                     mapping.schema.columns[column].declared_type,
                     " and no date, time or interval");
    }
    mapping.rules[column].unit = unit;
  }
  return absl::OkStatus();
}

absl::Status MapSoftDelete(Mapping& mapping) {
  ASSIGN_OR_RETURN(mapping.soft_delete,
                   Resolve(mapping, *mapping.config->soft_delete, "soft_delete"));
  const Column& column = mapping.schema.columns[*mapping.soft_delete];
  const bool is_time = column.kind == ColumnKind::kTimestamp;
  // Kafka's timestamp has milliseconds, which the column may not keep.
  mapping.rules[*mapping.soft_delete].round |= is_time;
  if (is_time ? !column.not_null
              : column.kind == ColumnKind::kBoolean || column.kind == ColumnKind::kInteger) {
    return absl::OkStatus();
  }
  return BadData("sink.soft_delete names column ", column.name,
                 ", which must be a boolean, an integer or a nullable timestamp");
}

}  // namespace

ValueRules RulesFor(const TableConfig& config, const SinkContext& context) {
  return {.zone = config.time_zone,
          .round = config.on_precision_loss == OnPrecisionLoss::kRound,
          .bytes_are_hex = context.bytes_are_hex,
          .parses_json_text = config.parses_json_text,
          .is_from_debezium = context.is_replica};
}

std::vector<size_t> Mapping::Candidates(std::string_view name) const {
  std::vector<size_t> candidates;
  for (size_t i = 0; i < schema.columns.size(); ++i) {
    if (schema.columns[i].name == name) return {i};
    if (absl::EqualsIgnoreCase(schema.columns[i].name, name)) candidates.push_back(i);
  }
  return candidates;
}

absl::StatusOr<Mapping> Mapping::Make(const TableConfig& config, const SinkContext& context,
                                      Schema schema) {
  Mapping mapping = {&config, std::move(schema)};
  RETURN_IF_ERROR(MapKey(mapping));
  RETURN_IF_ERROR(MapColumns(mapping, RulesFor(config, context)));
  if (config.has_version()) {
    ASSIGN_OR_RETURN(mapping.version, Resolve(mapping, *config.version, "version"));
    const Selector* selector = mapping.selectors[*mapping.version];
    mapping.version_source = selector != nullptr
                                 ? *selector
                                 : Selector::OfField(mapping.schema.columns[*mapping.version].name);
  }
  if (config.soft_delete) RETURN_IF_ERROR(MapSoftDelete(mapping));
  if (mapping.version &&
      (mapping.is_key(*mapping.version) || mapping.version == mapping.soft_delete)) {
    return BadData(
        "sink.version must name a column of its own, neither a key nor the one of soft_delete");
  }
  const bool deletes_by_default =
      (config.mode != Mode::kInsert || config.soft_delete) && !mapping.key.empty();
  mapping.deletes =
      config.on_tombstone ? config.on_tombstone == OnTombstone::kDelete : deletes_by_default;
  return mapping;
}

}  // namespace oncesink::table
