#include "sinks/postgres/encoded_rows.h"

#include <limits>

namespace oncesink::postgres_sink {
namespace {

// Each of a record's items may repeat its other fields, so rows can be far larger than the batch.
constexpr size_t kMostBytes = 256 << 20;

}  // namespace

EncodedRows::EncodedRows(const Batch& batch, Verdicts& verdicts, std::vector<Target*> targets,
                         Cells& cells)
    : batch_(batch),
      verdicts_(verdicts),
      targets_(std::move(targets)),
      cells_(cells),
      rows_(verdicts_.size()) {
  cells_.Clear();
  most_bytes_ = kMostBytes;
  for (size_t i = 0; i < verdicts_.size(); ++i) WriteAt(i);
  // Later rows may have been written by the time that a copy is encoded.
  most_bytes_ = std::numeric_limits<size_t>::max();
}

const Row* EncodedRows::WriteAt(size_t i) {
  if (i >= verdicts_.size() || !verdicts_.is_write(i)) return nullptr;
  Row& row = rows_[i];
  if (row.shape != nullptr) return &row;
  // With no target it became a write after routing, so the next commit must route it.
  if (targets_[i] == nullptr || cells_.bytes_used() > most_bytes_) {
    verdicts_.EndBefore(i);
    return nullptr;
  }

  batch_.PrefetchAfter(i);
  const Record& record = batch_.record(i);
  row = {.index = i, .target = targets_[i]};
  for (std::optional<size_t> earlier = verdicts_.replaces(i); earlier && record.is_tombstone();
       earlier = verdicts_.replaces(*earlier))
    row.target->ObserveReplaced(batch_.record(*earlier));
  if (row.target->Ignores(record)) {
    verdicts_.Ignore(i);
  } else if (const absl::Status built = row.target->Build(record, row, cells_); !built.ok()) {
    verdicts_.Reject(i, built.message());
  }
  return row.shape != nullptr ? &row : nullptr;
}

void EncodedRows::Refuse(const Row& row, std::string_view reason) {
  refused_.insert(row.index);
  verdicts_.Reject(row.index, reason);
}

std::vector<const Row*> EncodedRows::refused() const {
  std::vector<const Row*> rows;
  for (const size_t i : refused_) {
    if (i < verdicts_.size() ? verdicts_[i] == Verdict::kRejected : !verdicts_.halt().ok())
      rows.push_back(&rows_[i]);
  }
  return rows;
}

}  // namespace oncesink::postgres_sink
