#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "sinks/postgres/row.h"
#include "sinks/verdicts.h"

namespace oncesink::postgres_sink {

// A batch's writes as rows of their targets. It does no I/O.
class EncodedRows {
 public:
  // Encodes every write, and rejects or ignores those that give no row. `targets` are by the
  // records' places. It clears `cells`, whose memory may be that of an earlier batch.
  EncodedRows(const Batch& batch, Verdicts& verdicts, std::vector<Target*> targets, Cells& cells);

  // Returns null unless `i` is a write that the commit covers. A copy that has become a write
  // since is encoded now.
  const Row* WriteAt(size_t i);
  // Returns a row that WriteAt has returned before.
  const Row& operator[](size_t i) const { return rows_[i]; }

  // Rejects a row that the server has refused.
  void Refuse(const Row& row, std::string_view reason);
  // Returns those whose refusal stands, as a dead letter or as the cause of a halt.
  std::vector<const Row*> refused() const;

  Verdicts& verdicts() { return verdicts_; }
  Cells& cells() { return cells_; }

 private:
  const Batch& batch_;
  Verdicts& verdicts_;
  const std::vector<Target*> targets_;
  Cells& cells_;
  std::vector<Row> rows_;
  size_t most_bytes_ = 0;     // The commit ends once the cells have passed it.
  std::set<size_t> refused_;  // Some may have been undone since.
};

}  // namespace oncesink::postgres_sink
