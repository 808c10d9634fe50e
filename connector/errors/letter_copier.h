#pragma once

#include <vector>

#include "connector/errors/error_topic.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink {

// Copies dead letters to the error topic, at least once and only once they are committed. Their
// commit leaves a mark in the position, which stays until they are copied, so that a successor
// knows what is still owed. One thread at a time uses it.
class LetterCopier {
 public:
  // With no topic it does nothing, and the marks stay.
  LetterCopier(ErrorTopic* topic, Ledger& ledger) : topic_(topic), ledger_(ledger) {}

  void OnClaim(const Lease& lease);
  void OnCommit(const LedgerUpdate& update);
  bool is_owing() const { return topic_ != nullptr && (owes_stored_ || !fresh_.empty()); }

  // Copies what is owed, and clears the marks in the lease. The next write stores that.
  absl::Status Settle(Lease& lease);
  // Returns the partitions whose marks are cleared in the lease, but not yet in the ledger.
  const std::vector<Partition>& cleared() const { return cleared_; }

 private:
  absl::Status CopyStored(const Lease& lease);

  ErrorTopic* topic_;
  Ledger& ledger_;
  bool owes_stored_ = false;
  std::vector<DeadLetter> fresh_;  // Of the last commit, which saves reading them back.
  std::vector<Partition> cleared_;
};

}  // namespace oncesink
