#include "sinks/postgres/shapes.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "sinks/postgres/table_sql.h"

namespace oncesink::postgres_sink {
namespace {

namespace oid = postgres::oid;

constexpr size_t kMaxCachedShapes = 500;

bool Writes(Action action) { return action == Action::kWrite || action == Action::kSnapshot; }

// Whether two values of the column are equal exactly when their bytes are.
bool ComparesAsBytes(const Column& column) {
  constexpr std::array kTypes = {oid::kBool,    oid::kInt2, oid::kInt4,      oid::kInt8,
                                 oid::kNumeric, oid::kText, oid::kVarchar,   oid::kUuid,
                                 oid::kBytea,   oid::kDate, oid::kTimestamp, oid::kTimestampTz};
  return column.exact_collation && (column.type.kind == SqlType::Kind::kEnum ||
                                    std::ranges::contains(kTypes, column.type.oid));
}

Order OrderOf(const Binding& binding) {
  const Table& table = binding.table;
  if (table.statements_matter) return Order::kOneByOne;
  bool by_key = !table.order_matters && !binding.key.empty();
  for (size_t i = 0; i < table.columns.size(); ++i) {
    // Readers take a sequence for the order of arrival.
    by_key &=
        binding.is_key(i) ? ComparesAsBytes(table.columns[i]) : !table.columns[i].uses_sequence;
  }
  return by_key ? Order::kByKey : Order::kInOrder;
}

}  // namespace

Shapes::Shapes(const Binding& binding) : binding_(binding), order_(OrderOf(binding)) {}

const Shape& Shapes::For(Action action, const std::vector<uint32_t>& columns) {
  if (last_ == nullptr || last_->first.first != action || last_->first.second != columns) {
    const auto [entry, is_new] = shapes_.try_emplace({action, columns});
    if (is_new) entry->second = Make(action, columns);
    last_ = &*entry;
  }
  return last_->second;
}

void Shapes::Trim() {
  if (shapes_.size() <= kMaxCachedShapes) return;
  shapes_.clear();
  copies_.clear();
  last_ = nullptr;
}

// Postgres checks the row that it would insert before it looks for a conflict, so a plain upsert
// of only some columns can fail even though the row exists.
bool Shapes::IsPartial(const std::vector<uint32_t>& columns) const {
  const Table& table = binding_.table;
  const bool reads_whole_rows = table.row_security || table.has_triggers ||
                                std::ranges::any_of(table.columns, &Column::generated);
  return std::ranges::any_of(table.columns, [&](const Column& column) {
    const bool constrained = column.is_required() || column.checked || column.type.is_domain ||
                             (reads_whole_rows && !column.has_default);
    return constrained && !column.generated && !Has(columns, column);
  });
}

// Returns whether an upsert that is overwritten in the same commit can only be refused for what it
// holds, and leaves nothing that anyone could see.
bool Shapes::OnlyChecksRows() const {
  const Table& table = binding_.table;
  return order_ == Order::kByKey && !binding_.version && !table.has_foreign_keys &&
         !table.row_security && !table.versions_matter &&
         std::ranges::none_of(table.columns, &Column::generated);
}

bool Shapes::Has(const std::vector<uint32_t>& columns, const Column& column) const {
  return std::ranges::binary_search(columns, &column - binding_.table.columns.data());
}

Shape Shapes::Make(Action action, const std::vector<uint32_t>& columns) {
  const Mode mode = binding_.config->mode;
  const Table& table = binding_.table;
  Shape shape = {.order = order_,
                 .linked = table.has_foreign_keys,
                 .sortable = order_ == Order::kByKey && mode != Mode::kInsert,
                 .removes = !Writes(action),
                 .keeps_version = action == Action::kSnapshot};
  for (const uint32_t column : columns) {
    shape.array_types.push_back(binding_.ArrayTypeOf(column));
    // Foreign keys are checked when a statement ends, by when another row may have taken the old
    // value.
    if (table.columns[column].referenced && !binding_.is_key(column) && mode == Mode::kUpsert)
      shape.order = Order::kOneByOne;
  }

  const TableSql sql(binding_, columns);
  const auto has = [&](size_t column) { return Has(columns, table.columns[column]); };
  const bool finds_rows = !Writes(action) || mode == Mode::kUpdate;
  if (finds_rows || action == Action::kSnapshot ||
      (mode == Mode::kUpsert && std::ranges::all_of(binding_.key, has) && IsPartial(columns))) {
    SetJoinSql(action, columns, shape);
    // A join visits its rows in any order.
    if (order_ == Order::kInOrder) shape.order = Order::kOneByOne;
  } else {
    // A key that a sequence makes up must not overwrite the row that happens to have it.
    const bool has_key = std::ranges::all_of(binding_.key, [&](size_t column) {
      return has(column) || table.columns[column].generated;
    });
    shape.sql = absl::StrCat(
        sql.Source(false), sql.Insert(),
        mode == Mode::kInsert || !has_key ? "" : sql.OnConflict(mode == Mode::kUpsert));
    // Postgres checks a row before it looks for a conflict.
    if (mode == Mode::kUpsert && std::ranges::all_of(binding_.key, has) && OnlyChecksRows())
      shape.overwritten_sql =
          absl::StrCat(sql.Source(false), sql.Insert(), sql.OnConflict(/*overwrite=*/false));
    // A default, such as a sequence or the time, may come out otherwise next time.
    shape.copy_is_faithful =
        !table.has_triggers && std::ranges::none_of(table.columns, [&](const Column& column) {
          return column.checked && column.has_default && !Has(columns, column);
        });
  }
  std::vector<std::string> orphans;
  for (const Parent& parent : table.parents) {
    if (Writes(action) && !table.statements_matter && std::ranges::all_of(parent.columns, has))
      orphans.push_back(absl::StrCat("SELECT ctid FROM s WHERE ", parent.is_orphan));
  }
  if (!orphans.empty()) shape.orphans_sql = sql.Source(true) + absl::StrJoin(orphans, " UNION ");
  const auto fits_a_new_row = [&](const Column& column) {
    return !column.is_required() || table.has_triggers || Has(columns, column);
  };
  if (action == Action::kWrite && !finds_rows && std::ranges::all_of(table.columns, fits_a_new_row))
    shape.copy = CopyFor(columns);
  return shape;
}

// Deletes, updates, and upserts that update first.
void Shapes::SetJoinSql(Action action, const std::vector<uint32_t>& columns, Shape& shape) const {
  const TableConfig& config = *binding_.config;
  const TableSql sql(binding_, columns, action);
  const std::string change = !Writes(action) && !binding_.soft_delete ? sql.Delete() : sql.Update();
  const bool writes = Writes(action);

  // Row-level security hides a row from UPDATE and DELETE without an error.
  const bool may_be_hidden = binding_.table.row_security && !change.empty();
  std::vector<std::string> failures;
  const bool is_doubtful = action == Action::kDoubtfulTombstone;
  if (is_doubtful ||
      (writes && config.mode == Mode::kUpdate && config.on_no_rows == OnNoRows::kReject))
    failures.push_back(sql.IsMissing());
  if (may_be_hidden)
    failures.push_back(absl::StrCat("(ctid NOT IN (TABLE changed) AND ", sql.IsChangeable(), ")"));

  shape.sql = sql.Source(!failures.empty());
  if (!change.empty())
    absl::StrAppend(&shape.sql, ", changed AS (", change,
                    may_be_hidden ? " RETURNING s.ctid) " : ") ");
  if (writes && config.mode == Mode::kUpsert) {
    absl::StrAppend(&shape.sql, ", added AS (", sql.Insert(), " WHERE ", sql.IsMissing(),
                    sql.OnConflict(action == Action::kWrite), ") ");
  }
  absl::StrAppend(&shape.sql, "SELECT", failures.empty() ? "" : " ctid FROM s WHERE ",
                  absl::StrJoin(failures, " OR "));
  if (failures.empty()) return;
  shape.no_rows = NoRows::kReturnsOrdinals;
  shape.no_rows_reason =
      absl::StrCat("table ", binding_.table.name.shown(), " has no row with this key",
                   may_be_hidden ? " that row-level security lets this role change" : " to update");
  if (is_doubtful) {
    shape.no_rows_reason = absl::StrCat(
        "table ", binding_.table.name.shown(),
        " has no row with this key, a part of which may be Debezium's filler for a column that was "
        "not logged; set REPLICA IDENTITY FULL on the source table, or set sink.key to its key");
  }
}

const CopyPlan* Shapes::CopyFor(const std::vector<uint32_t>& columns) {
  if (binding_.table.row_security || order_ == Order::kOneByOne) return nullptr;
  // For a new row with no default to take, absent is NULL, so rows of many shapes share one COPY.
  std::vector<uint32_t> copied;
  for (uint32_t i = 0; i < binding_.table.columns.size(); ++i) {
    const Column& column = binding_.table.columns[i];
    const bool present = std::ranges::binary_search(columns, i);
    if (present && !binding_.encodings[i].binary && column.type.kind != SqlType::Kind::kEnum)
      return nullptr;
    if (present || (!column.has_default && !column.generated && binding_.encodings[i].binary))
      copied.push_back(i);
  }
  CopyPlan& plan = copies_[copied];
  if (plan.sql.empty())
    plan = {TableSql(binding_, copied).Copy(), copied,
            absl::StrCat("COPY ", binding_.table.name.name, ", line "),
            binding_.config->mode != Mode::kInsert};
  return &plan;
}

}  // namespace oncesink::postgres_sink
