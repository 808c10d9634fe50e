#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "connector/source/list_reader.h"
#include "connector/task/intake.h"
#include "sinks/ledger_update.h"

namespace oncesink {

// Feeds marked dead letters to a sink as records, a page at a time. Their commit deletes those that
// are not rejected again, and moves the mark. One thread at a time uses it.
class LetterReplayer final : public ReplayTarget {
 public:
  LetterReplayer(const ConnectorConfig& config, Ledger& ledger, SchemaSource* schemas,
                 const Clock& clock)
      : config_(config), ledger_(ledger), intake_(config, reader_, schemas, clock) {}

  // Drops what is buffered.
  void Reset();

  // Returns the next letters of a lease that has some marked, or nothing while a schema is awaited.
  absl::StatusOr<std::optional<Pending>> Gather(const Lease& lease, size_t max_records);
  const absl::Status& pause() const { return intake_.pause(); }
  // The batch of those letters has this lease.
  const Lease& stand_in() const { return stand_in_; }
  void OnCommitted(const Batch& batch, const Verdicts& verdicts);

  const Position& stored() const override { return stored_; }
  void Redirect(const Batch& batch, const Verdicts& verdicts, LedgerUpdate& update) const override;

 private:
  struct Letter {
    DeadLetter stored;
    std::vector<Header> headers;
  };

  void Adopt(const Lease& lease, const Position& stored);
  absl::Status LoadPage();

  const ConnectorConfig& config_;
  Ledger& ledger_;
  ListReader reader_;
  Intake intake_;
  std::deque<Letter> page_;
  std::optional<NextOffset> page_end_;
  Position stored_;
  Lease stand_in_;
};

}  // namespace oncesink
