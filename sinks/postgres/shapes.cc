#include "sinks/postgres/shapes.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace oncesink::postgres_sink {
namespace {

namespace oid = postgres::oid;
using postgres::QuoteName;

constexpr size_t kMaxCachedShapes = 500;

// Whether two values of the column are equal exactly when their bytes are.
bool ComparesAsBytes(const Column& column) {
  constexpr std::array kTypes = {oid::kBool,    oid::kInt2, oid::kInt4,      oid::kInt8,
                                 oid::kNumeric, oid::kText, oid::kVarchar,   oid::kUuid,
                                 oid::kBytea,   oid::kDate, oid::kTimestamp, oid::kTimestampTz};
  return column.exact_collation &&
         (column.type.is_enum || std::ranges::contains(kTypes, column.type.oid));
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

// The table is "t", and the rows to write are "s", with the table's names for their columns.
class Sql {
 public:
  Sql(const Binding& binding, const std::vector<uint32_t>& columns)
      : binding_(binding), columns_(columns), table_(binding.table.name.quoted() + " AS t") {}

  std::string Insert(std::string_view condition = "") const {
    return absl::Substitute("INSERT INTO $0 ($1) OVERRIDING SYSTEM VALUE SELECT $1 FROM s$2",
                            table_, Join(columns_, ", ", "$0"), condition);
  }

  std::string OnConflict(bool overwrite) const {
    const std::string target =
        binding_.key.empty() ? "" : absl::StrCat("(", Join(binding_.key, ", ", "$0"), ") ");
    const std::string sets = overwrite ? Sets("excluded") : "";
    return absl::StrCat(" ON CONFLICT ", target,
                        sets.empty()
                            ? "DO NOTHING"
                            : absl::StrCat("DO UPDATE SET ", sets, " WHERE ", Guard("excluded")));
  }

  // Empty if there is nothing to set.
  std::string Update() const {
    const std::string sets = Sets("s");
    return sets.empty() ? ""
                        : absl::Substitute("UPDATE $0 SET $1 FROM s WHERE $2 AND $3", table_, sets,
                                           Match(), Guard("s"));
  }

  std::string Delete() const {
    return absl::Substitute("DELETE FROM $0 USING s WHERE $1 AND $2", table_, Match(), Guard("s"));
  }

  std::string WhereMissing() const {
    return absl::Substitute(" WHERE NOT EXISTS (SELECT FROM $0 WHERE $1)", table_, Match());
  }

  // Several unnest calls in a select list advance together, and unlike in FROM store nothing.
  std::string Source(bool with_ordinal) const {
    std::vector<std::string> items;
    for (const uint32_t column : columns_) {
      const SqlType& type = binding_.table.columns[column].type;
      items.push_back(absl::StrCat("unnest($", items.size() + 1,
                                   "::", binding_.encodings[column].binary ? type.name : "text",
                                   "[])::", type.name, " AS ", Name(column)));
    }
    // No table has a column named ctid.
    if (with_ordinal) items.emplace_back("generate_series(0, cardinality($1) - 1) AS ctid");
    return absl::StrCat("WITH s AS (SELECT ", absl::StrJoin(items, ", "), ") ");
  }

  std::string Copy() const {
    return absl::Substitute("COPY $0 ($1) FROM STDIN (FORMAT binary)", binding_.table.name.quoted(),
                            Join(columns_, ", ", "$0"));
  }

 private:
  std::string Name(size_t column) const { return QuoteName(binding_.table.columns[column].name); }

  template <typename Columns>
  std::string Join(const Columns& columns, std::string_view separator, std::string_view pattern,
                   std::string_view from = "") const {
    return absl::StrJoin(columns, separator, [&](std::string* out, size_t column) {
      absl::SubstituteAndAppend(out, pattern, Name(column), from);
    });
  }

  std::string Match() const { return Join(binding_.key, " AND ", "t.$0 = s.$0"); }

  std::string Sets(std::string_view from) const {
    std::vector<uint32_t> settable = columns_;
    std::erase_if(settable, [&](size_t column) {
      return binding_.is_key(column) || binding_.table.columns[column].always_identity;
    });
    return Join(settable, ", ", "$0 = $1.$0", from);
  }

  std::string Guard(std::string_view from) const {
    if (!binding_.version || !std::ranges::contains(columns_, *binding_.version)) return "true";
    return absl::Substitute("(t.$0 IS NULL OR t.$0 <= $1.$0)", Name(*binding_.version), from);
  }

  const Binding& binding_;
  const std::vector<uint32_t>& columns_;
  const std::string table_;
};

std::string AlsoUpdate(const Sql& sql) {
  return sql.Update().empty() ? "" : absl::StrCat(", changed AS (", sql.Update(), ") ");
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
  const auto is_absent = [&](size_t column) {
    return !std::ranges::binary_search(columns, column);
  };
  if (std::ranges::any_of(binding_.key, is_absent)) return false;
  for (size_t i = 0; i < binding_.table.columns.size(); ++i) {
    const Column& column = binding_.table.columns[i];
    const bool constrained = column.is_required() || column.checked || column.type.is_domain ||
                             binding_.table.row_security;
    if (constrained && is_absent(i)) return true;
  }
  return false;
}

Shape Shapes::Make(Action action, const std::vector<uint32_t>& columns) {
  const TableConfig& config = *binding_.config;
  const Sql sql(binding_, columns);
  Shape shape = {.order = order_,
                 .linked = binding_.table.has_foreign_keys,
                 .sortable = order_ == Order::kByKey && config.mode != Mode::kInsert};
  for (const uint32_t column : columns) {
    shape.array_types.push_back(
        binding_.encodings[column].binary ? binding_.table.columns[column].type.oid : oid::kText);
  }

  bool only_inserts = false;
  if (action == Action::kTombstone) {
    shape.sql = sql.Source(false) + (binding_.soft_delete ? sql.Update() : sql.Delete());
  } else if (config.mode == Mode::kUpdate && config.on_no_rows == OnNoRows::kReject) {
    shape.sql =
        absl::StrCat(sql.Source(true), AlsoUpdate(sql), "SELECT ctid FROM s", sql.WhereMissing());
    shape.no_rows = NoRows::kReturnsOrdinals;
    shape.no_rows_reason =
        absl::StrCat("table ", binding_.table.name.shown(), " has no row with this key to update");
  } else if (config.mode == Mode::kUpdate) {
    shape.sql = sql.Source(false) + (sql.Update().empty() ? "SELECT" : sql.Update());
  } else if (config.mode == Mode::kUpsert && IsPartial(columns)) {
    shape.sql = absl::StrCat(sql.Source(false), AlsoUpdate(sql), sql.Insert(sql.WhereMissing()),
                             sql.OnConflict(true));
    // Rows that are fit to insert might well be new.
    const auto is_present = [&](const Column& column) {
      return !column.is_required() ||
             std::ranges::binary_search(columns, &column - binding_.table.columns.data());
    };
    if (std::ranges::all_of(binding_.table.columns, is_present)) shape.copy = CopyFor(columns);
  } else {
    shape.sql = absl::StrCat(
        sql.Source(false), sql.Insert(),
        config.mode == Mode::kInsert ? "" : sql.OnConflict(config.mode == Mode::kUpsert));
    shape.copy = CopyFor(columns);
    only_inserts = true;
  }
  // A join visits its rows in any order.
  if (order_ == Order::kInOrder && !only_inserts) shape.order = Order::kOneByOne;
  return shape;
}

const CopyPlan* Shapes::CopyFor(const std::vector<uint32_t>& columns) {
  if (binding_.table.row_security || order_ == Order::kOneByOne) return nullptr;
  // For a new row with no default to take, absent is NULL, so rows of many shapes share one COPY.
  std::vector<uint32_t> copied;
  for (uint32_t i = 0; i < binding_.table.columns.size(); ++i) {
    const Column& column = binding_.table.columns[i];
    const bool present = std::ranges::binary_search(columns, i);
    if (present && !binding_.encodings[i].binary && !column.type.is_enum) return nullptr;
    if (present || (!column.has_default && !column.generated && binding_.encodings[i].binary))
      copied.push_back(i);
  }
  CopyPlan& plan = copies_[copied];
  if (plan.sql.empty())
    plan = {Sql(binding_, copied).Copy(), copied, binding_.config->mode != Mode::kInsert};
  return &plan;
}

}  // namespace oncesink::postgres_sink
