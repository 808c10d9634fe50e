#include "sinks/lake/binding.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "sinks/lake/cell.h"

namespace oncesink::lake {
namespace {

std::string TextOf(const std::vector<PartitionField>& partitioning) {
  std::vector<std::string> texts;
  for (const PartitionField& field : partitioning) {
    if (field.transform != PartitionField::Transform::kVoid) texts.push_back(field.text());
  }
  return texts.empty() ? "nothing" : absl::StrJoin(texts, ", ");
}

table::Schema SchemaFor(const Config& config, const std::string& name, const Layout& layout) {
  table::Schema schema = {{.name = name}};
  for (const Field& field : layout.columns()) {
    const Field* item = &field;
    while (item->kind == Field::Kind::kList) item = item->parts.data();
    schema.columns.push_back({.name = field.name,
                              .declared_type = TypeText(field),
                              .kind = ColumnKindOf(field),
                              .item_kind = ColumnKindOf(*item),
                              .not_null = field.is_required});
  }
  if (!config.upserts()) return schema;
  // Any columns can be a key, since nothing enforces one.
  const table::Mapping names = {.schema = schema};
  table::UniqueIndex key = {.primary = true, .finds_rows = true};
  for (const std::string& column : config.table.key.empty() ? layout.key : config.table.key)
    key.columns.append_range(names.Candidates(column));
  std::ranges::sort(key.columns);
  schema.unique_indexes = {std::move(key)};
  return schema;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Binding>> Binding::Make(
    const Config& config, const SinkContext& context, const std::string& table_name,
    const std::shared_ptr<const Layout>& layout) {
  auto binding = std::make_shared<Binding>(&config, layout);
  if (!binding->has_columns()) {
    if (config.table.create) return binding;
    return NeedsOperator("table ", table_name, " has no columns; add them, or set sink.create");
  }
  if (!config.partition_by.empty() &&
      !absl::EqualsIgnoreCase(TextOf(config.partition_by), TextOf(layout->partitioning)))
    return NeedsOperator("table ", table_name, " is partitioned by ", TextOf(layout->partitioning),
                         ", and sink.partition_by says ", TextOf(config.partition_by),
                         "; change the table, or remove the key to follow it");
  if (config.upserts() && config.table.key.empty() && layout->key.empty())
    return NeedsOperator("table ", table_name,
                         " has no identifier columns to upsert by; set sink.key");
  absl::StatusOr<table::Mapping> mapping =
      table::Mapping::Make(config.table, context, SchemaFor(config, table_name, *layout));
  if (!mapping.ok()) return NeedsOperator(mapping.status().message());
  binding->mapping = *std::move(mapping);
  for (const size_t column : binding->mapping.key) {
    const Field& field = layout->columns()[column];
    if (!field.is_leaf() || ColumnKindOf(field) == table::ColumnKind::kFloat)
      return NeedsOperator("column ", field.name, " of ", table_name, " is a ", TypeText(field),
                           ", by which no row can be found; set sink.key to other columns");
    binding->key_schema.parts.push_back(field);
  }
  return binding;
}

}  // namespace oncesink::lake
