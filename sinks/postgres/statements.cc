#include "sinks/postgres/statements.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace oncesink::postgres_sink {
namespace {

struct Keyed {
  const Row* row;
  std::string key;
  const std::string* sql;

  bool is_overwritten() const { return sql != &row->shape->sql; }
};

// An index could refuse a larger row, and only once it is stored.
constexpr size_t kLargestOverwritten = 2000;

// Finds the rows whose key's next row has the same columns.
void MarkOverwritten(std::vector<Keyed>& keyed, const Cells& cells) {
  absl::flat_hash_map<std::string_view, Keyed*> last_by_key;
  last_by_key.reserve(keyed.size());
  for (Keyed& entry : keyed) {
    if (entry.key.empty()) continue;
    Keyed* earlier = std::exchange(last_by_key[entry.key], &entry);
    const Shape* shape = entry.row->shape;
    if (earlier == nullptr || earlier->row->shape != shape || shape->overwritten_sql.empty())
      continue;
    const absl::Span<const Cells::Cell> own = cells.Of(*earlier->row);
    if (cells.Sized(own.front(), own.back()).size() <= kLargestOverwritten)
      earlier->sql = &shape->overwritten_sql;
  }
}

bool StandsAlone(const Row& row) { return row.shape->order == Order::kByKey && !row.shape->linked; }

// No statement has a key twice, unless it overwrites nothing.
std::vector<Statement> GroupOwnRows(absl::Span<const Row* const> rows, const Cells& cells) {
  std::vector<Keyed> keyed;
  keyed.reserve(rows.size());
  for (const Row* row : rows)
    keyed.push_back({row, row->target->KeyOf(*row, cells), &row->shape->sql});
  // Another table's trigger could read each version.
  const auto stands_alone = [](const Row* row) { return StandsAlone(*row); };
  if (std::ranges::all_of(rows, stands_alone)) MarkOverwritten(keyed, cells);

  std::vector<std::vector<const Keyed*>> groups;
  absl::flat_hash_map<const std::string*, std::vector<size_t>> groups_of_sql;
  // By key alone: two targets may be the same table, and a needless split does no harm.
  absl::flat_hash_map<std::string_view, size_t> group_after_key;
  group_after_key.reserve(rows.size());
  size_t floor = 0;  // No row may move ahead of this group.

  for (const Keyed& entry : keyed) {
    const Row& row = *entry.row;
    const Row& previous = &entry == keyed.data() ? row : *(&entry - 1)->row;
    const bool crosses_tables =
        row.target != previous.target && !(StandsAlone(row) && StandsAlone(previous));
    if (crosses_tables || row.shape->order == Order::kOneByOne) {
      floor = groups.size();
    } else if ((row.shape->order == Order::kInOrder || entry.key.empty()) && !groups.empty()) {
      floor = std::max(floor, groups.size() - 1);
    }

    size_t unkeyed = 0;
    size_t& after_key = entry.key.empty() ? unkeyed : group_after_key[entry.key];
    std::vector<size_t>& candidates = groups_of_sql[entry.sql];
    // A statement that overwrites nothing may have a key twice.
    const bool may_join_last =
        entry.is_overwritten() && after_key > 0 && groups[after_key - 1][0]->sql == entry.sql;
    auto chosen =
        std::ranges::lower_bound(candidates, std::max(floor, after_key - (may_join_last ? 1 : 0)));
    if (chosen == candidates.end()) {
      chosen = candidates.insert(chosen, groups.size());
      groups.emplace_back();
    }
    groups[*chosen].push_back(&entry);
    after_key = *chosen + 1;
    // Its key, which the server chooses, could be any later row's.
    if (entry.key.empty()) floor = *chosen;
  }

  std::vector<Statement> statements;
  statements.reserve(groups.size());
  for (std::vector<const Keyed*>& group : groups) {
    if (group[0]->row->shape->sortable) std::ranges::stable_sort(group, {}, &Keyed::key);
    Statement& statement = statements.emplace_back(group[0]->sql);
    statement.rows.reserve(group.size());
    for (const Keyed* entry : group) statement.rows.push_back(entry->row);
  }
  return statements;
}

}  // namespace

std::vector<Statement> GroupIntoStatements(absl::Span<const Row* const> rows, const Cells& cells) {
  const auto has_parts = [](const Row* row) { return !row->parts.empty(); };
  if (std::ranges::none_of(rows, has_parts)) return GroupOwnRows(rows, cells);

  std::vector<const Row*> own_rows;
  for (const Row* row : rows) {
    for (const Row& own : row->own_rows()) own_rows.push_back(&own);
  }
  std::vector<Statement> statements;
  for (Statement& own : GroupOwnRows(own_rows, cells)) {
    std::vector<Statement> family = GroupChildRows(own.rows, Parents::kMayHaveExisted);
    const bool children_go_first = own.rows[0]->shape->removes;
    family.insert(children_go_first ? family.end() : family.begin(), std::move(own));
    std::ranges::move(family, std::back_inserter(statements));
  }
  return statements;
}

std::vector<Statement> GroupChildRows(absl::Span<const Row* const> parents, Parents state) {
  // All old rows go before any new one comes, and a later child may refer to an earlier one.
  std::map<int64_t, std::vector<Statement>> by_stage;
  absl::flat_hash_map<const void*, size_t> place_of_kind;
  for (const Row* parent : parents) {
    for (const Row& row : parent->child_rows()) {
      const Shape& shape = *row.shape;
      const bool is_new = state == Parents::kWereCopied;
      if (is_new && shape.child.clears && shape.child.is_empty_for_new_parent) continue;
      const auto number = static_cast<int64_t>(shape.child.place) + 1;
      std::vector<Statement>& stage = by_stage[shape.child.clears ? -number : number];
      const CopyPlan* copy = is_new ? shape.copy : nullptr;
      const void* kind = copy != nullptr ? static_cast<const void*>(copy) : &shape;
      const auto place = place_of_kind.try_emplace(kind, stage.size()).first;
      // Readers take a sequence for the order of arrival.
      if (shape.child.has_sequence && place->second + 1 < stage.size())
        place->second = stage.size();
      if (place->second == stage.size()) stage.push_back({&shape.sql, {}, copy});
      stage[place->second].rows.push_back(&row);
    }
  }
  // One by one, a record could not take a row that a later one gives up. A check that fails leaves
  // it to the sifter to tell them apart.
  const bool clears = !by_stage.empty() && by_stage.begin()->first < 0;
  std::vector<Statement> checks;
  std::vector<Statement> statements;
  for (auto& [number, stage] : by_stage) {
    for (Statement& statement : stage) {
      std::map<const Shape*, std::vector<const Row*>> to_check;
      for (const Row* row : statement.rows) {
        if (clears && parents.size() > 1 && !row->shape->child.taken_sql.empty())
          to_check[row->shape].push_back(row);
      }
      for (auto& [shape, own] : to_check)
        checks.push_back({&shape->child.taken_sql, std::move(own)});
      statements.push_back(std::move(statement));
    }
  }
  std::ranges::move(statements, std::back_inserter(checks));
  return checks;
}

void QueueStatement(const Statement& statement, const Cells& cells, postgres::Connection& db) {
  const Shape& shape = *statement.rows[0]->shape;
  postgres::Params params;
  if (shape.array_types.empty()) {
    for (const Cells::Cell& cell : cells.Of(*statement.rows[0]))
      params.push_back({std::optional<std::string>(cells.Bytes(cell))});
  }
  const std::vector<uint32_t>& of_parent = shape.child.parent_columns;
  const size_t own = shape.array_types.size() - of_parent.size();
  for (size_t i = 0; i < shape.array_types.size(); ++i) {
    postgres::Array array(shape.array_types[i]);
    for (const Row* row : statement.rows)
      array.Add(
          cells.Bytes(i < own ? cells.Of(*row)[i] : cells.OfParent(*row, of_parent[i - own])));
    params.push_back(std::move(array).Finish());
  }
  db.Queue(*statement.sql, params);
}

std::vector<const Row*> FindIdleRows(absl::Span<const Statement> statements,
                                     absl::Span<const postgres::Result> results) {
  std::vector<const Row*> idle;
  for (size_t i = 0; i < statements.size(); ++i) {
    const NoRows no_rows = statements[i].rows[0]->shape->no_rows;
    if (no_rows == NoRows::kAffectsNone && results[i].rows_affected() == 0)
      idle.push_back(statements[i].rows[0]);
    if (no_rows != NoRows::kReturnsOrdinals) continue;
    for (int row = 0; row < results[i].rows(); ++row)
      idle.push_back(statements[i].rows.at(results[i].Int(row, 0)));
  }
  std::ranges::sort(idle, {}, &Row::index);
  idle.erase(std::ranges::unique(idle, {}, &Row::index).begin(), idle.end());
  return idle;
}

}  // namespace oncesink::postgres_sink
