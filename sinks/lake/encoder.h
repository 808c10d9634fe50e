#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "idempotency/fingerprint.h"
#include "sinks/lake/binding.h"
#include "sinks/lake/row_builder.h"
#include "sinks/table/row_mapper.h"
#include "sinks/verdicts.h"

namespace oncesink::lake {

// Writes, as the rows of their files.
struct EncodedRows {
  // What an upsert or a delete does to its key.
  struct KeyChange {
    Fingerprint key;
    const PartitionValues* partition = nullptr;  // It is null for a delete.
    size_t row = 0;
  };

  std::map<PartitionValues, Rows> partitions;
  // Only upserts have these two. They are in the records' order.
  Rows keys;
  std::vector<KeyChange> changes;
};

// Turns records into rows of one table. It does no I/O. One thread at a time uses it.
class Encoder {
 public:
  // All three must outlive it.
  Encoder(const Binding& binding, const SinkContext& context,
          table::MisleadingKeys& misleading_keys);

  // Rejects the writes that have no row. The commit ends early if they span too many partitions.
  EncodedRows Encode(const Batch& batch, Verdicts& verdicts);

  bool Ignores(const Record& record) const {
    return record.is_tombstone() && (!mapper_ || binding_.config->table.ignores_tombstones());
  }
  // A failure is bad data, and adds no row.
  absl::Status Append(const Record& record, EncodedRows& rows);
  // Says what the record that was appended last does, for people.
  std::string Preview(const Record& record) const { return mapper_->Preview(record); }
  std::vector<std::string> TakeWarnings();

 private:
  absl::Status CheckReplacesWhole(const Record& record, table::Action action);
  absl::Status FindPartition(absl::Span<const Value> values);
  absl::Status AppendKey(absl::Span<const Value> values, Rows& keys);
  absl::StatusOr<Fingerprint> FingerprintOfKey(absl::Span<const Value> values);
  absl::Status OnUnknownMember(const Field& parent, const Value& member);

  const Binding& binding_;
  const SinkContext& context_;
  std::optional<table::RowMapper> mapper_;  // There is none while the table has no columns.
  RowBuilder rows_;
  RowBuilder keys_;
  PartitionValues partition_;  // It is that of the record at hand.
  absl::flat_hash_set<std::string> warnings_;
};

}  // namespace oncesink::lake
