#include "sinks/lake/new_layout.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "sinks/table/new_columns.h"

namespace oncesink::lake {
namespace {

Field FieldFor(std::string name, DeclaredType type) {
  using enum Field::Kind;
  // No format has more digits. Nine places leave 29 before the point.
  if (type == DeclaredType::kDecimal)
    return {.name = std::move(name), .kind = kDecimal, .size = 38, .scale = 9};
  if (IsArray(type))
    return {.name = std::move(name), .kind = kList, .parts = {FieldFor("element", ItemOf(type))}};
  static const std::map<DeclaredType, Field::Kind> kKinds = {
      {DeclaredType::kBool, kBoolean},    {DeclaredType::kInt16, kInt32},
      {DeclaredType::kInt32, kInt32},     {DeclaredType::kInt64, kInt64},
      {DeclaredType::kFloat, kFloat},     {DeclaredType::kDouble, kDouble},
      {DeclaredType::kBytes, kBinary},    {DeclaredType::kDate, kDate},
      {DeclaredType::kInstant, kInstant}, {DeclaredType::kTimestamp, kTimestamp}};
  // Spark reads no time of day, and not every engine a UUID. Both stay text.
  const auto known = kKinds.find(type);
  return {.name = std::move(name), .kind = known != kKinds.end() ? known->second : kString};
}

absl::Status AddPartitioning(const Config& config, Layout& layout) {
  std::vector<Field>& columns = layout.schema.parts;
  for (PartitionField field : config.partition_by) {
    const auto column = std::ranges::find_if(columns, [&](const Field& own) {
      return absl::EqualsIgnoreCase(own.name, field.source[0]);
    });
    if (column == columns.end()) {
      const auto names =
          std::ranges::to<std::vector>(columns | std::views::transform(&Field::name));
      return NeedsOperator("sink.partition_by names ", Quoted(field.source[0]),
                           ", for which the first records have no field",
                           Suggestion(field.source[0], names));
    }
    // Plain JSON cannot say that a string is a time, but the config just has.
    if (field.takes_times() &&
        (column->kind == Field::Kind::kString || column->kind == Field::Kind::kDecimal))
      *column = FieldFor(column->name, DeclaredType::kInstant);
    if (!CanTransform(field, *column))
      return NeedsOperator("sink.partition_by has ", field.text(), ", but the column would be a ",
                           TypeText(*column), "; create the table yourself");
    field.source = {column->name};
    layout.partitioning.push_back(std::move(field));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Layout>> LayoutFor(const Binding& binding,
                                                absl::Span<const Record* const> records) {
  const bool is_new = !binding.has_columns();
  table::TableConfig config = binding.config->table;
  if (!is_new && config.on_unknown_field != table::OnUnknownField::kAddColumn) return std::nullopt;
  config.create = is_new;
  Layout layout = *binding.layout;
  table::NewColumns wanted(config, layout.columns().size(), [&](std::string_view name) {
    return config.store->check_name(name).ok() &&
           !std::ranges::contains(binding.config->reserved_names, absl::AsciiStrToLower(name)) &&
           !std::ranges::contains(layout.partitioning, name, &PartitionField::name);
  });
  const auto has_column = [&](std::string_view name) {
    return !binding.mapping.Candidates(name).empty();
  };
  for (const Record* record : records) RETURN_IF_ERROR(wanted.Observe(*record, has_column));
  const std::vector<table::NewColumn> typed = wanted.ToAdd();
  table::NewTable made = is_new ? wanted.ToCreate() : table::NewTable{typed};
  // A field that has only been null would be text for good, where it can wait for a value instead.
  std::erase_if(made.columns, [&](const table::NewColumn& column) {
    const auto partitions = [&](const PartitionField& field) {
      return absl::EqualsIgnoreCase(field.source[0], column.name);
    };
    return config.on_unknown_field == table::OnUnknownField::kAddColumn &&
           column.type == DeclaredType::kText &&
           !std::ranges::contains(typed, column.name, &table::NewColumn::name) &&
           std::ranges::none_of(binding.config->partition_by, partitions);
  });
  if (made.columns.empty()) return std::nullopt;
  for (const table::NewColumn& column : made.columns)
    layout.schema.parts.push_back(FieldFor(column.name, column.type));
  if (!is_new) return layout;

  if (binding.config->upserts() && made.key.empty())
    return NeedsOperator("the records have no key with fields to upsert by; set sink.key");
  RETURN_IF_ERROR(AddPartitioning(*binding.config, layout));
  layout.key = made.key;
  for (Field& column : layout.schema.parts)
    column.is_required = std::ranges::contains(made.key, column.name);
  return layout;
}

std::string DescribeChange(const Layout& before, const Layout& after) {
  const auto column = [](std::string* out, const Field& field) {
    absl::StrAppend(out, field.name, " ", TypeText(field));
  };
  std::string text = absl::StrCat(
      "the columns (",
      absl::StrJoin(absl::MakeSpan(after.columns()).subspan(before.columns().size()), ", ", column),
      ")");
  for (size_t i = before.partitioning.size(); i < after.partitioning.size(); ++i)
    absl::StrAppend(&text, i == 0 ? ", partitioned by " : ", ", after.partitioning[i].text());
  return text;
}

}  // namespace oncesink::lake
