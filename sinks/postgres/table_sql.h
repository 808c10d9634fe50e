// The parts of the statements that write to one table.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "sinks/postgres/binding.h"
#include "sinks/table/row_mapper.h"

namespace oncesink::postgres_sink {

// The table is "t", and the rows to write are "s", with the table's names for their columns.
class TableSql {
 public:
  TableSql(const Binding& binding, const std::vector<uint32_t>& columns,
           table::Action action = table::Action::kWrite)
      : binding_(binding),
        columns_(columns),
        stored_(columns),
        table_(InSql(binding.table.name) + " AS t") {
    if (action != table::Action::kSnapshot) return;
    std::erase(stored_, *binding.version);
    stores_lowest_version_ = binding.table.columns[*binding.version].not_null;
  }

  std::string Insert() const {
    return absl::Substitute("INSERT INTO $0 ($1$2) OVERRIDING SYSTEM VALUE SELECT $1$3 FROM s",
                            table_, Join(stored_, ", ", "$0"),
                            stores_lowest_version_ ? ", " + Name(*binding_.version) : "",
                            stores_lowest_version_ ? ", 0" : "");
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

  std::string IsMissing() const {
    return absl::Substitute("NOT EXISTS (SELECT FROM $0 WHERE $1)", table_, Match());
  }

  std::string IsChangeable() const {
    return absl::Substitute("EXISTS (SELECT FROM $0 WHERE $1 AND $2)", table_, Match(), Guard("s"));
  }

  std::string Source(bool with_ordinal) const {
    std::vector<std::string> items = SourceItems();
    // No table has a column named ctid.
    if (with_ordinal) items.emplace_back("generate_series(0, cardinality($1) - 1) AS ctid");
    return SourceOf(items);
  }

  // Adds those columns of another table, each named by ParentName.
  std::string SourceWith(const Binding& parent, absl::Span<const uint32_t> columns) const {
    std::vector<std::string> items = SourceItems();
    for (const uint32_t column : columns)
      items.push_back(Unnest(parent, column, items.size() + 1, ParentName(column)));
    return SourceOf(items);
  }
  static std::string ParentName(size_t column) {
    return absl::StrCat("\"oncesink parent ", column, "\"");
  }

  // Returns a condition that "t" and "s" agree in those columns.
  template <typename Columns>
  std::string MatchIn(const Columns& columns) const {
    return Join(columns, " AND ", "t.$0 = s.$0");
  }
  const std::string& table() const { return table_; }

  std::string Copy() const {
    return absl::Substitute("COPY $0 ($1) FROM STDIN (FORMAT binary)", InSql(binding_.table.name),
                            Join(columns_, ", ", "$0"));
  }

 private:
  std::string Name(size_t column) const {
    return postgres::QuoteName(binding_.table.columns[column].name);
  }

  template <typename Columns>
  std::string Join(const Columns& columns, std::string_view separator, std::string_view pattern,
                   std::string_view from = "") const {
    return absl::StrJoin(columns, separator, [&](std::string* out, size_t column) {
      absl::SubstituteAndAppend(out, pattern, Name(column), from);
    });
  }

  std::string Match() const { return MatchIn(binding_.key); }

  static std::string Unnest(const Binding& of, uint32_t column, size_t parameter,
                            std::string_view name) {
    const SqlType& type = of.table.columns[column].type;
    return absl::StrCat("unnest($", parameter,
                        "::", of.encodings[column].binary ? type.name : "text", "[])::", type.name,
                        " AS ", name);
  }

  std::vector<std::string> SourceItems() const {
    std::vector<std::string> items;
    items.reserve(columns_.size());
    for (const uint32_t column : columns_)
      items.push_back(Unnest(binding_, column, items.size() + 1, Name(column)));
    return items;
  }

  // Several unnest calls in a select list advance together, and unlike in FROM store nothing.
  static std::string SourceOf(absl::Span<const std::string> items) {
    return absl::StrCat("WITH s AS (SELECT ", absl::StrJoin(items, ", "), ") ");
  }

  std::string Sets(std::string_view from) const {
    std::vector<uint32_t> settable = stored_;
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
  std::vector<uint32_t> stored_;
  bool stores_lowest_version_ = false;
  const std::string table_;
};

}  // namespace oncesink::postgres_sink
