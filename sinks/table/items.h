// An item of an array becomes a record of its own, so all that maps records to rows serves items
// too. Each failure here is bad data.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sinks/context.h"
#include "sinks/table/mapping.h"

namespace oncesink::table {

inline constexpr size_t kMaxItemsPerRecord = 100'000;

// Returns the items of the config's `each`, or nothing if the array is absent. Null has none.
absl::StatusOr<std::optional<absl::Span<const Value>>> ItemsOf(const TableConfig& config,
                                                               const Record& record);

// Calls `visit` with each item's record, which lasts for that call. A failure names the item.
absl::Status ForEachItem(const TableConfig& config, const Record& record,
                         absl::Span<const Value> items, absl::Span<const Value> parent_key,
                         absl::FunctionRef<absl::Status(const Record&)> visit);

// Returns the parent's columns that the child's `parent` names, in its order. They must be the key.
absl::StatusOr<std::vector<size_t>> ParentColumnsOf(const Mapping& parent,
                                                    const TableConfig& child);

// The records that become rows of one table, from which its columns are made. Those that would be
// rejected are left out.
class RowRecords {
 public:
  // They are the records themselves, or with `each` their items.
  RowRecords(const TableConfig& config, absl::Span<const Record* const> records);
  // They are a child's items.
  RowRecords(const Mapping& parent, const SinkContext& context, const TableConfig& child,
             absl::Span<const Record* const> records);

  absl::Span<const Record* const> all() const { return all_; }

 private:
  void AddItems(const TableConfig& config, const Record& record,
                absl::Span<const Value> parent_key);

  Arena arena_;
  std::vector<const Record*> all_;
};

}  // namespace oncesink::table
