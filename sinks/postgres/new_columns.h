#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "record/record.h"
#include "sinks/postgres/config.h"
#include "sinks/postgres/server_names.h"

namespace oncesink::postgres_sink {

// Gathers the columns that records need and a table lacks, with the types of their schema. With
// none they get types that lose nothing: plain JSON cannot promise that the next number is whole,
// or that the next string is a date.
class NewColumns {
 public:
  // `existing` counts towards Postgres's limit on columns. It is 0 for a table that is to be made.
  NewColumns(const TableConfig& config, size_t existing, ServerNames& names);

  // Fails only if the server does. A field that can have no column is passed over.
  absl::Status Observe(const Record& record, absl::FunctionRef<bool(std::string_view)> has_column);

  // Both are empty if no record has shown a column yet.
  std::string CreateTable(const TableName& table);
  std::string AlterTable(const TableName& table) const;

 private:
  struct Wanted {
    std::string name;
    std::string type;  // Empty while only null has been seen.
  };

  absl::StatusOr<bool> CanBeColumn(std::string_view name);
  absl::StatusOr<bool> CanBeKey(const std::vector<std::string>& names);
  Wanted& Want(std::string_view name);
  void Observe(std::string_view name, const Value& value);

  const TableConfig& config_;
  const size_t room_;  // For this many columns from records.
  ServerNames& names_;
  std::vector<std::string> key_;  // The config's, or else the fields of the first record's key.
  std::vector<Wanted> wanted_;
  absl::flat_hash_map<std::string, size_t> by_lower_name_;
};

}  // namespace oncesink::postgres_sink
