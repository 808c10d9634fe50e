// What `verify` and `trace` ask of a sink: a read in place of the commit. It changes nothing.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "idempotency/ledger/ledger.h"
#include "record/record.h"
#include "sinks/effect.h"

namespace oncesink {

// What the sink makes of one record.
struct Expectation {
  enum class Outcome {
    kWritten,
    kIgnored,
    kRefused,  // For what it holds.
    kUnknown,  // What it does cannot be read back.
  };

  Outcome outcome = Outcome::kUnknown;
  std::string effects;  // They are packed, one after another.
};

// How to compare the rows of one table.
struct TableRules {
  std::string name;
  // With no key, rows are counted. They then agree if they do in `compared_columns`.
  bool has_key = true;
  std::set<uint64_t> compared_columns;
  std::optional<uint32_t> parent;
  std::map<uint64_t, std::string> column_names;
  // Why a difference proves nothing here, if it does not.
  std::string doubt;
  // What may be wrong here and not show as a difference, if anything.
  std::string blind_spot;
};

// One thread at a time uses it, but any may call Interrupt.
class ReadBack {
 public:
  // `label` tells a person which row it is.
  using VisitRow = absl::FunctionRef<absl::Status(const Effect& row, std::string_view label)>;

  virtual ~ReadBack() = default;

  virtual LedgerView& ledger() = 0;

  // Fills in each record's expectation. The records are as Sink::Encode gets them.
  virtual absl::Status Expect(absl::Span<const Record* const> /*records*/,
                              absl::Span<Expectation> expectations) {
    for (Expectation& expectation : expectations) expectation = {};
    return absl::OkStatus();
  }
  // Visits all rows of the tables that the records or these topics name. It must find all that was
  // committed when the ledger was first read. Of several with one key the last counts, and a
  // delete says that there is none.
  virtual absl::Status Scan(absl::Span<const std::string> /*topics*/, VisitRow /*visit*/) {
    return absl::OkStatus();
  }
  // Returns a state that covers every commit that the scan may have seen.
  virtual absl::StatusOr<std::optional<LedgerState>> ReadAfterScan() { return ledger().Read(); }
  // They are by Effect::table. Those that the scan has covered do not change after it.
  virtual absl::Span<const TableRules> tables() const { return {}; }

  virtual void Interrupt() = 0;
};

}  // namespace oncesink
