#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sinks/clickhouse/binding.h"
#include "sinks/effect.h"
#include "sinks/table/row_mapper.h"

namespace oncesink::clickhouse_sink {

// Rows of one table that all have the same columns.
struct Block {
  // These two return an insert's statement, and its data.
  std::string Statement(const Binding& binding, const table::TableName& into) const;
  std::string Native(const Binding& binding) const;

  std::vector<size_t> left_out;
  std::vector<std::string> streams;
  size_t rows = 0;
};

// Turns records into rows of one table. It does no I/O, and each failure is bad data. One thread at
// a time uses it.
class RowWriter {
 public:
  // The context and the keys must outlive it.
  RowWriter(std::shared_ptr<const Binding> binding, const SinkContext& context,
            table::MisleadingKeys& misleading_keys);

  const Binding& binding() const { return *binding_; }
  table::RowMapper& mapper() { return mapper_; }

  // Returns what the operator should be told of the records since the last call.
  std::vector<std::string> TakeWarnings();

  // Finds the record's values. The other functions are then about that record.
  absl::Status Pick(const Record& record);
  // Returns the columns that its block must leave out.
  const std::vector<size_t>& left_out() const { return left_out_; }
  // After a failure the block is as it was.
  absl::Status AppendTo(Block& block, const Record& record);
  // Gives a hash for each column that can be compared, unless the server chooses its value.
  absl::Status Hash(std::vector<Effect::Cell>& cells);
  // Returns the bytes of its version. Call it only after a success, if the table has one.
  std::string Version() const;

 private:
  absl::StatusOr<Value> Unnest(const Value& object);
  absl::Status CheckReplacesWhole(const Record& record, table::Action action);
  absl::Status CompleteDelete(const Record& record);
  void WarnOfMovingKey(const Record& record);
  absl::Status Append(size_t column, const DataType& type, std::string* streams) const;
  bool IsLeftToServer(size_t column) const;

  const std::shared_ptr<const Binding> binding_;
  const SinkContext& context_;
  table::RowMapper mapper_;
  bool is_tombstone_ = false;
  std::vector<Value> values_;  // They are by column.
  Arena arena_;                // Some of them lie here.
  bool has_seen_key_ = false;
  std::vector<std::string> warnings_;
  std::vector<size_t> left_out_;
  std::vector<size_t> sizes_;
  std::vector<std::string> scratch_;
};

// Returns the hash of the one value that the streams hold, and empties them.
uint64_t TakeCellHash(std::vector<std::string>& streams);

}  // namespace oncesink::clickhouse_sink
