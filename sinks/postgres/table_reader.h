#pragma once

#include <string>
#include <vector>

#include "clients/postgres/snapshot.h"
#include "sinks/postgres/definition.h"
#include "sinks/postgres/stored_form.h"
#include "sinks/read_back.h"

namespace oncesink::postgres_sink {

// Turns one table's rows into effects: those that the sink has encoded, and those that a snapshot
// has. It learns from the first which columns to compare. One thread at a time uses it.
class TableReader {
 public:
  // `child` is null unless this is a child table of `parent`. All must outlive it.
  TableReader(uint32_t id, const Binding& binding, const TableReader* parent, const Child* child);

  uint32_t id() const { return id_; }
  const Table& table() const { return binding_.table; }

  void AskFor(const Row& row, const Cells& cells, ServerForms& forms) const;
  // Returns false if the server would refuse one of the row's values.
  bool Describe(const Row& row, const Cells& cells, const ServerForms& forms, Effect& effect);

  // Call these two once all rows are described. The first locks the table against changes of its
  // definition.
  absl::StatusOr<TableRules> Rules(postgres::Snapshot& snapshot) const;
  absl::Status Scan(postgres::Snapshot& snapshot, ReadBack::VisitRow visit);

 private:
  bool has_key() const {
    return parent_ != nullptr || (!binding_.key.empty() && keyless_rows_ == 0);
  }
  bool IsCompared(size_t column) const;
  Effect::Kind KindOf(const Shape& shape) const;
  void BeginKey();
  // `bytes` are in the form that SelectStored gives.
  void AddCell(size_t column, std::optional<std::string_view> bytes, Effect& effect);
  std::string KeyInSql(size_t place) const;
  absl::StatusOr<std::string> FindDoubt(postgres::Snapshot& snapshot) const;

  const uint32_t id_;
  const Binding& binding_;
  const TableReader* const parent_;
  const Child* const child_;
  const std::string key_prefix_;
  std::vector<bool> needs_server_;  // These two are by column.
  std::vector<int64_t> times_given_;
  int64_t rows_ = 0;
  int64_t keyless_rows_ = 0;
  std::string key_;
  size_t key_parts_ = 0;
  std::string scratch_;
};

}  // namespace oncesink::postgres_sink
