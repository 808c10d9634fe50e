#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "clients/storage/settings.h"
#include "sinks/context.h"
#include "sinks/lake/table.h"
#include "sinks/table/config.h"

namespace oncesink::lake {

// The keys that both formats have.
struct Config {
  bool upserts() const { return table.mode == table::Mode::kUpsert; }

  table::TableConfig table = {.mode = table::Mode::kInsert};
  std::vector<PartitionField> partition_by;
  storage::S3Settings s3;
  int64_t max_file_bytes = 0;
  parquet::Codec compression = parquet::Codec::kZstd;
  std::string accept_rollback;
  // The format keeps a partition's values as text, in which an empty string reads as null.
  bool has_text_partitions = false;
  // Readers add columns of these names themselves, and refuse a table that has one.
  std::vector<std::string_view> reserved_names;
};

// `store` must outlive the config.
void DeclareConfig(config::Options& options, const table::StoreRules& store, Config& config);
void CheckConfig(const config::Options& options, Config& config);

using OpenTable = std::function<std::unique_ptr<Table>(const SinkContext&)>;

// Returns the name under which a table keeps this connector's ledger.
inline std::string LedgerName(const SinkContext& context) {
  return absl::StrCat(context.ledger.prefix, ".", context.ledger.name);
}

}  // namespace oncesink::lake
