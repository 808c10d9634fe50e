// What the ledger must store in the same commit as a batch's writes.
#pragma once

#include <vector>

#include "sinks/batch.h"
#include "sinks/verdicts.h"

namespace oncesink {

// Replayed dead letters do not come from where their partition stands. Their batch has a lease with
// one stand-in position, and this leads its commit back to the real one.
class ReplayTarget {
 public:
  virtual ~ReplayTarget() = default;

  // Returns the position that fences the commit.
  virtual const Position& stored() const = 0;
  // Turns an update of the stand-in into one of that position.
  virtual void Redirect(const Batch& batch, const Verdicts& verdicts,
                        LedgerUpdate& update) const = 0;
};

// Returns the stored positions that the commit may move, which it must first find unchanged.
std::vector<Position> StartingPositions(const Batch& batch, const Verdicts& verdicts);

// Moves the lease past a batch that is still in flight, as far as judging the next one needs.
void AdvanceAsExpected(const Batch& batch, const Verdicts& expected, Lease& lease);

// Returns the new positions, the IDs and the dead letters of the records that the commit covers.
// It reads the clock, so call it just before the commit.
//
// A sink that keeps state of its own in the positions passes the lease's, with its changes, as
// `edited`. Those that differ are stored even if the batch does not move them.
LedgerUpdate UpdateFor(const Batch& batch, const Verdicts& verdicts,
                       absl::Span<const Position> edited = {});

}  // namespace oncesink
