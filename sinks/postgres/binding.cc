#include "sinks/postgres/binding.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace oncesink::postgres_sink {
namespace {

namespace oid = postgres::oid;

table::Schema SchemaOf(const Table& table) {
  table::Schema schema = {.name = table.name, .unique_indexes = table.unique_indexes};
  for (const Column& column : table.columns) {
    const SqlType* item = &column.type;
    while (item->element != nullptr) item = item->element.get();
    schema.columns.push_back({.name = column.name,
                              .declared_type = column.declared_type,
                              .kind = KindOf(column.type),
                              .item_kind = KindOf(*item),
                              .not_null = column.not_null,
                              .has_default = column.has_default,
                              .generated = column.generated});
  }
  return schema;
}

}  // namespace

absl::StatusOr<Binding> Binding::Make(const TableConfig& config, const SinkContext& context,
                                      Table table) {
  ASSIGN_OR_RETURN(table::Mapping mapping, table::Mapping::Make(config, context, SchemaOf(table)));
  Binding binding = {std::move(mapping), std::move(table)};
  for (size_t i = 0; i < binding.rules.size(); ++i)
    binding.encodings.push_back({HasBinaryForm(binding.table.columns[i].type), binding.rules[i]});
  return binding;
}

absl::StatusOr<std::vector<std::string>> CheckFitness(const Binding& binding,
                                                      bool value_has_fields) {
  const Table& table = binding.table;
  const TableConfig& config = *binding.config;
  const bool overwrites = config.mode == Mode::kUpsert || config.mode == Mode::kUpdate;
  const bool lacks_delete = binding.deletes && !binding.soft_delete && !table.can_delete;
  std::vector<std::string_view> missing;
  const bool finds_rows = config.mode == Mode::kInsert ? binding.deletes : !binding.key.empty();
  if (!table.can_select && (finds_rows || config.is_child())) missing.emplace_back("SELECT");
  if (!table.can_insert && config.mode != Mode::kUpdate) missing.emplace_back("INSERT");
  if (!table.can_update && (overwrites || binding.soft_delete)) missing.emplace_back("UPDATE");
  if ((lacks_delete && config.on_tombstone) || (config.is_child() && !table.can_delete))
    missing.emplace_back("DELETE");
  if (!missing.empty()) {
    return NeedsOperator("this role lacks rights; run: GRANT ", absl::StrJoin(missing, ", "),
                         " ON ", InSql(table.name), " TO <role>");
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
