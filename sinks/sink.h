#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "base/status.h"
#include "idempotency/ledger/ledger.h"
#include "sinks/batch.h"
#include "sinks/ledger_update.h"
#include "sinks/verdicts.h"

namespace oncesink {

// A batch as its sink will send it. Each sink derives a type that adds its own bytes.
struct Encoded {
  explicit Encoded(Verdicts judged) : verdicts(std::move(judged)) {}
  virtual ~Encoded() = default;

  // They start as the judge's. Encoding adds its rejects.
  Verdicts verdicts;
  // The commit will most likely go as they say, so the next batch may be judged against them.
  bool is_foreseeable = true;
};

// Why a commit has left records unfinished. The next batch holds them again, and may add newer
// ones.
struct Delay {
  absl::Status trouble;   // It is an outage if this is more than their turn not having come.
  bool is_final = false;  // The batch's deadline has passed, and no answer is awaited.
};

// What a commit has stored.
struct Committed {
  Verdicts verdicts;  // They say how far it got, and include what the store itself refused.
  LedgerUpdate update;
  std::optional<Delay> delay;
  // Commits have become dear to the store. One that is not full should wait for so long.
  absl::Duration rest;
  bool wants_flush = false;  // A sink that stages has no room for more.
};

// A place where records take effect. It connects when first needed, and again after an outage.
// One thread at a time uses it, but another may call Encode meanwhile, and any may call Interrupt.
class Sink {
 public:
  virtual ~Sink() = default;

  // Finds what can be known to be wrong before the first record of `topics`, and with
  // `only_checking` changes nothing. Returns what the operator should know even so.
  virtual absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) = 0;

  virtual Ledger& ledger() = 0;

  // Turns the batch's writes into what Commit sends, and rejects those that have no such form. It
  // does no I/O: of the store it knows only what earlier commits have learned. It runs while the
  // batch before is committed, and its result may be dropped unused.
  virtual absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& /*batch*/,
                                                          const Verdicts& judged) {
    return std::make_unique<Encoded>(judged);
  }

  // Stores a prefix of the batch, usually all of it, atomically with UpdateFor of that prefix. It
  // is fenced as Ledger::Write is. The effect is that of applying the writes one by one.
  //
  // `encoded` is what this sink's Encode returned for the batch, and is used up. If the store
  // refuses a record, the sink rejects it, and encodes the copy that takes its place. An outage is
  // never a reject. Any failure but ReplyLost has stored nothing.
  virtual absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) = 0;

  // These two are for a sink whose config has `stages`: one commit of its store takes many batches.
  // Its Commit only stages, and its own ledger() shows what is staged. After any failure all that
  // is lost, and nothing more is stored before a claim.

  // Does what Ledger::Write does, as a part of the next flush.
  virtual absl::Status Stage(const Lease& lease, const LedgerUpdate& update) {
    return ledger().Write(lease, update);
  }
  // Stores all that is staged in one atomic step, which is fenced as Ledger::Write is.
  virtual absl::Status Flush() { return absl::OkStatus(); }

  // These four are for a sink whose config has `writes_side_by_side`.

  // Does the slow part of Commit before the batch's turn has come, in a transaction that stays
  // open until Commit or Rollback. After a failure none is open.
  virtual absl::Status WriteAhead(const Batch& /*batch*/, Encoded& /*encoded*/) {
    return absl::OkStatus();
  }
  // Returns whether a batch with an earlier turn waits for the open transaction. If the store
  // cannot tell, the task rolls it back after a while.
  virtual absl::StatusOr<bool> IsInTheWay(const Batch& /*batch*/) { return false; }
  // Fails if the connection has, which may mean that the store has lost commits.
  virtual absl::Status Rollback() { return absl::OkStatus(); }
  // Ends the connection, on which no transaction is open. The next call makes a new one.
  virtual void Disconnect() {}

  // Returns what the record would become, for people, or nothing if it would be ignored. It is bad
  // data if the record would be rejected for what it holds. It changes nothing.
  virtual absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) {
    if (record.shaping == nullptr) return std::string(record.value_bytes.value_or("(tombstone)"));
    std::string text = record.is_tombstone() ? "(tombstone)" : "";
    if (!record.is_tombstone()) AppendJson(record.value, text);
    return text;
  }

  // Makes the current call, and every later one, fail soon.
  virtual void Interrupt() = 0;
};

}  // namespace oncesink
