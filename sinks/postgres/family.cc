#include "sinks/postgres/family.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "sinks/table/items.h"

namespace oncesink::postgres_sink {
namespace {

using Names = std::map<std::string, std::string>;

absl::StatusOr<Names> Link(const Binding& parent, Child& child) {
  const Binding& own = *child.definition->table;
  Names names;
  for (const auto& [name, parents] : child.config->parent) {
    const std::vector<size_t> candidates = own.Candidates(name);
    if (candidates.size() != 1) {
      return BadData("table ", own.table.name.shown(), " has no column ", Quoted(name),
                     ", which `parent` in sink.children names");
    }
    names[own.table.columns[candidates[0]].name] =
        parent.table.columns[child.parent_columns[child.link_columns.size()]].name;
    child.link_columns.push_back(static_cast<uint32_t>(candidates[0]));
  }
  return names;
}

// Returns whether something could see that other records' rows are only partly written.
bool SeesOtherRecords(const Child& child) {
  const Table& table = child.definition->table->table;
  return table.has_triggers || table.statements_matter || table.has_exclusion ||
         !std::ranges::all_of(IndexesAcrossParents(child), &table::UniqueIndex::finds_rows);
}

}  // namespace

std::vector<const table::UniqueIndex*> IndexesAcrossParents(const Child& child) {
  const Table& table = child.definition->table->table;
  std::vector<const table::UniqueIndex*> found;
  for (const table::UniqueIndex& index : table.unique_indexes) {
    const auto is_in_it = [&](size_t column) {
      return std::ranges::contains(index.columns, column);
    };
    if (!std::ranges::all_of(child.link_columns, is_in_it)) found.push_back(&index);
  }
  return found;
}

absl::StatusOr<Definition> DefineFamily(Binding parent,
                                        absl::Span<const SharedDefinition> children) {
  Definition family;
  std::set<TableName> members = {parent.table.name};
  std::vector<Reference> others = parent.table.references;
  bool goes_one_by_one = parent.table.has_triggers;
  for (const SharedDefinition& definition : children) {
    Child child = {definition, &parent.config->children[family.children.size()]};
    ASSIGN_OR_RETURN(child.parent_columns, table::ParentColumnsOf(parent, *child.config));
    if (definition->table) {
      const Table& table = definition->table->table;
      if (!members.insert(table.name).second) {
        return BadData("sink.table and sink.children name ", table.name.shown(),
                       " twice, and one would remove the other's rows");
      }
      ASSIGN_OR_RETURN(const Names link, Link(parent, child));
      for (const Reference& reference : table.references) {
        const bool is_link = reference.to == parent.table.name && reference.columns == link;
        child.has_foreign_key |= is_link && reference.is_valid;
        if (!is_link) others.push_back(reference);
      }
      goes_one_by_one |= SeesOtherRecords(child);
      parent.table.order_matters |= !IndexesAcrossParents(child).empty();
    }
    family.children.push_back(std::move(child));
  }
  const auto is_within = [&](const Reference& reference) { return members.contains(reference.to); };
  // The parent's traits decide how whole records are grouped.
  parent.table.statements_matter |= goes_one_by_one || std::ranges::any_of(others, is_within);
  parent.table.has_foreign_keys = true;
  family.table = std::move(parent);
  return family;
}

}  // namespace oncesink::postgres_sink
