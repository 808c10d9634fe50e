#pragma once

#include <string>
#include <vector>

#include "sinks/postgres/definition.h"
#include "sinks/postgres/table_target.h"

namespace oncesink::postgres_sink {

// Builds a row for each item of the record whose row is `whole`, and adds it to `parts`. It is bad
// data if one item is.
absl::Status BuildItems(TableTarget& target, const TableConfig& config, const Record& record,
                        absl::Span<const Value> items, absl::Span<const Value> parent_key,
                        const Row& whole, Cells& cells, std::vector<Row>& parts);

// Appends a line for each item, as Sink::Preview gives it.
absl::Status PreviewItems(TableTarget& target, const TableConfig& config, const Record& record,
                          absl::Span<const Value> items, absl::Span<const Value> parent_key,
                          std::string& text);

// Makes a row of one table from each item of a record's array. It does no I/O.
class ItemsTarget final : public Target {
 public:
  // All that is passed must outlive it.
  ItemsTarget(const Definition& definition, const SinkContext& context,
              table::MisleadingKeys& misleading_keys)
      : Target(definition.history),
        config_(*definition.table->config),
        table_(*definition.table, definition.history, context, misleading_keys) {}

  bool Ignores(const Record& record) const override;
  absl::Status Build(const Record& record, Row& row, Cells& cells) override;
  std::string KeyOf(const Row& /*row*/, const Cells& /*cells*/) const override { return ""; }
  std::vector<std::string> TakeWarnings() override { return table_.TakeWarnings(); }
  void OnNewBatch() override { table_.OnNewBatch(); }
  absl::StatusOr<std::string> Preview(const Record& record) override;

 private:
  absl::StatusOr<absl::Span<const Value>> RequireItems(const Record& record) const;

  const TableConfig& config_;
  TableTarget table_;
  std::vector<Row> parts_;
};

}  // namespace oncesink::postgres_sink
