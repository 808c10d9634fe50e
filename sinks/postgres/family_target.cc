#include "sinks/postgres/family_target.h"

#include <algorithm>

#include "sinks/postgres/items_target.h"
#include "sinks/table/items.h"

namespace oncesink::postgres_sink {

FamilyTarget::FamilyTarget(const Definition& family, const SinkContext& context,
                           table::MisleadingKeys& misleading_keys)
    : Target(family.history),
      binding_(*family.table),
      parent_(binding_, family.history, context, misleading_keys) {
  for (const Child& child : family.children) {
    Member& member = members_.emplace_back(child);
    if (!child.definition->table) continue;
    member.target.emplace(*child.definition->table, family.history, context, misleading_keys);
    member.shapes.emplace(binding_, child, members_.size() - 1);
  }
}

absl::StatusOr<std::optional<absl::Span<const Value>>> FamilyTarget::NewItems(
    const Member& member, const Record& record) {
  std::optional<absl::Span<const Value>> items(std::in_place);
  if (!record.is_tombstone()) {
    ASSIGN_OR_RETURN(items, table::ItemsOf(*member.child.config, record));
  }
  if (!items || (items->empty() && !member.target)) return std::nullopt;
  if (!member.target) return At(member.child.config->each->text(), MissingTableProblem());
  key_.clear();
  for (const size_t column : member.child.parent_columns) {
    key_.push_back(parent_.mapper().values()[column]);
    if (!key_.back().is_nullish()) continue;
    return BadData("key column ", binding_.table.columns[column].name,
                   " has no value, and the rows of sink.children need it");
  }
  return items;
}

absl::Status FamilyTarget::BuildChild(Member& member, const Record& record, const Row& row,
                                      Cells& cells) {
  ASSIGN_OR_RETURN(const auto items, NewItems(member, record));
  if (!items) return absl::OkStatus();
  const Gate gate = {
      .has_version = binding_.version && !parent_.mapper().values()[*binding_.version].is_nullish(),
      .needs_row = binding_.config->mode == Mode::kUpdate && !record.is_tombstone()};

  const Binding& own = *member.child.definition->table;
  const std::vector<uint32_t>& links = member.child.link_columns;
  Row clearing = {.index = row.index,
                  .target = &*member.target,
                  .shape = &member.shapes->ForClearing(gate),
                  .parents_first_cell = row.first_cell};
  for (const uint32_t column : member.shapes->link_columns()) {
    const Value& value = key_[std::ranges::find(links, column) - links.begin()];
    const Column& definition = own.table.columns[column];
    const absl::Status status =
        cells.Add(clearing, column, value, definition.type, own.encodings[column]);
    if (!status.ok())
      return At(absl::StrCat("column ", definition.name, " of ", own.table.name.shown()), status);
  }
  parts_.push_back(clearing);

  const size_t first = parts_.size();
  RETURN_IF_ERROR(
      BuildItems(*member.target, *member.child.config, record, *items, key_, row, cells, parts_));
  for (Row& part : absl::MakeSpan(parts_).subspan(first))
    part.shape = &member.shapes->ForAdding(*part.shape, cells.Of(part), gate);
  return absl::OkStatus();
}

absl::Status FamilyTarget::Build(const Record& record, Row& row, Cells& cells) {
  Row built = row;
  RETURN_IF_ERROR(parent_.Build(record, built, cells));
  parts_.clear();
  for (Member& member : members_) RETURN_IF_ERROR(BuildChild(member, record, built, cells));
  row = built;
  row.is_joint = !parts_.empty();
  row.parts = cells.Keep(parts_);
  return absl::OkStatus();
}

std::vector<std::string> FamilyTarget::TakeWarnings() {
  std::vector<std::string> warnings = parent_.TakeWarnings();
  for (Member& member : members_) {
    if (member.target) warnings.append_range(member.target->TakeWarnings());
  }
  return warnings;
}

void FamilyTarget::OnNewBatch() {
  parent_.OnNewBatch();
  for (Member& member : members_) {
    if (!member.target) continue;
    member.shapes->Clear();
    member.target->OnNewBatch();
  }
}

absl::StatusOr<std::string> FamilyTarget::Preview(const Record& record) {
  ASSIGN_OR_RETURN(std::string text, parent_.Preview(record));
  if (text.empty()) return text;
  for (Member& member : members_) {
    ASSIGN_OR_RETURN(const auto items, NewItems(member, record));
    if (!items) continue;
    absl::StrAppend(&text, "\ndelete its rows from ",
                    member.child.definition->table->table.name.shown());
    RETURN_IF_ERROR(PreviewItems(*member.target, *member.child.config, record, *items, key_, text));
  }
  return text;
}

}  // namespace oncesink::postgres_sink
