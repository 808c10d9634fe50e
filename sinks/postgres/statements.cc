#include "sinks/postgres/statements.h"

#include <algorithm>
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

}  // namespace

std::vector<Statement> GroupIntoStatements(absl::Span<const Row* const> rows, const Cells& cells) {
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

void QueueStatement(const Statement& statement, const Cells& cells, postgres::Connection& db) {
  const Shape& shape = *statement.rows[0]->shape;
  postgres::Params params;
  if (shape.array_types.empty()) {
    for (const Cells::Cell& cell : cells.Of(*statement.rows[0]))
      params.push_back({std::optional<std::string>(cells.Bytes(cell))});
  }
  for (size_t i = 0; i < shape.array_types.size(); ++i) {
    postgres::Array array(shape.array_types[i]);
    for (const Row* row : statement.rows) array.Add(cells.Bytes(cells.Of(*row)[i]));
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
  return idle;
}

}  // namespace oncesink::postgres_sink
