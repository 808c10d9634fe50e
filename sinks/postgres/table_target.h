#pragma once

#include <string>
#include <vector>

#include "sinks/postgres/binding.h"
#include "sinks/postgres/row.h"
#include "sinks/postgres/shapes.h"
#include "sinks/table/row_mapper.h"

namespace oncesink::postgres_sink {

// Makes rows of one table from records. It does no I/O.
class TableTarget final : public Target {
 public:
  // All that is passed must outlive it.
  TableTarget(const Binding& binding, History& history, const SinkContext& context,
              table::MisleadingKeys& misleading_keys);

  table::RowMapper& mapper() { return mapper_; }

  bool Ignores(const Record& record) const override { return mapper_.Ignores(record); }
  absl::Status Build(const Record& record, Row& row, Cells& cells) override;
  void ObserveReplaced(const Record& record) override { mapper_.ObserveReplaced(record); }
  std::string KeyOf(const Row& row, const Cells& cells) const override;
  std::vector<Destination> Destinations() const override;
  std::vector<std::string> TakeWarnings() override { return mapper_.TakeWarnings(); }
  void OnNewBatch() override { shapes_.Trim(); }
  absl::StatusOr<std::string> Preview(const Record& record) override;

 private:
  const Binding& binding_;
  Shapes shapes_;
  table::RowMapper mapper_;
  std::vector<uint32_t> present_;  // The record at hand has values for these columns.
};

}  // namespace oncesink::postgres_sink
