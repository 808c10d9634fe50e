#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "sinks/lake/rows.h"
#include "sinks/table/convert.h"

namespace oncesink::lake {

// Returns the same failure, with the column's name and type before it.
absl::Status AtColumn(const Field& column, const absl::Status& status);

// Takes values apart into leaves and levels, as Parquet stores them. One thread at a time uses it.
class RowBuilder {
 public:
  // It is told of a member for which a struct has no field, and may reject the row.
  using OnUnknown = std::function<absl::Status(const Field& parent, const Value& member)>;

  // `schema` must outlive it. With no `on_unknown`, such members are left out.
  explicit RowBuilder(const Field& schema, OnUnknown on_unknown = nullptr)
      : schema_(schema), on_unknown_(std::move(on_unknown)), marks_(schema.leaves()) {}

  // Both spans are by column, and with no rules the default ones apply. A failure is bad data, and
  // leaves the rows as they were.
  absl::Status Append(absl::Span<const Value> values, absl::Span<const table::ValueRules> rules,
                      Rows& rows);

 private:
  struct Levels {
    int16_t definition = 0;
    int16_t repetition = 0;
    int16_t lists = 0;  // So many lists and maps are around the field.
  };
  // A column's sizes before the row.
  struct Mark {
    size_t levels = 0;
    size_t bytes = 0;
    size_t sizes = 0;
  };

  // Each of these fills the field's leaves, and moves next_ past them.
  absl::Status AppendField(const Field& field, const Value& value, Levels levels);
  absl::Status AppendStruct(const Field& field, const Value& value, Levels levels);
  absl::Status AppendItems(const Field& field, const Value& value, Levels levels);
  absl::Status AppendEntry(const Field& map, const Value& entry, bool is_by_name, Levels levels);
  void AppendNothing(const Field& field, Levels levels);

  const Field& schema_;
  const OnUnknown on_unknown_;
  std::vector<Mark> marks_;
  const table::ValueRules* rules_ = nullptr;
  Column* next_ = nullptr;
};

}  // namespace oncesink::lake
