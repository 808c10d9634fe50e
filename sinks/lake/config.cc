#include "sinks/lake/config.h"

#include "sinks/table/item_config.h"

namespace oncesink::lake {

void DeclareConfig(config::Options& options, const table::StoreRules& store, Config& config) {
  using config::Default;
  using config::Unset;
  table::DeclareOnlyTable(options, store, config.table);
  options.Add("partition_by", config.partition_by,
              config::ListOf(config::Plain(
                  config::Parsed<PartitionField>({"partition"}, PartitionField::Parse))),
              Unset("the table's"),
              "How `create` [partitions](lakehouse.md#partitions) the table. One that exists must "
              "agree.");
  storage::DeclareS3(options, config.s3);
  options.Add("max_file_bytes", config.max_file_bytes, config::Size(1 << 20, 1 << 30),
              Default("128MiB"),
              "A data file ends at about this size. All open files together hold about as much "
              "memory.");
  options.Add("compression", config.compression,
              config::Choice<parquet::Codec>({"zstd", "snappy", "none"}), Default("zstd"),
              "Of the data files.");
  options.Add("accept_rollback", config.accept_rollback, config::Name(), Unset(),
              "The mark of [a rollback](lakehouse.md#a-table-that-was-rolled-back) after which the "
              "connector should go on.");
}

void CheckConfig(const config::Options& options, Config& config) {
  table::CheckItems(options, config.table);
  for (const PartitionField& field : config.partition_by) {
    if (std::ranges::count(config.partition_by, field) > 1)
      return options.Fail("partition_by", absl::StrCat("has ", field.text(), " twice"));
  }
}

}  // namespace oncesink::lake
