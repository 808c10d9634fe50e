#pragma once

#include <memory>
#include <string>

#include "base/log.h"
#include "clients/kafka/settings.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink {

// A ledger with a connection of its own, for a sink whose destination cannot hold one. One thread
// at a time uses it, but any may call Interrupt.
class StandaloneLedger {
 public:
  virtual ~StandaloneLedger() = default;

  virtual Ledger& ledger() = 0;
  // With `thorough`, it also finds what a claim would find anyway.
  virtual absl::Status CheckAccess(bool thorough) = 0;
  // Makes the current call, and every later one, fail soon.
  virtual void Interrupt() = 0;
};

// The ledger is in Postgres if the config has a URL, and otherwise in the Kafka cluster of
// `properties`.
std::unique_ptr<StandaloneLedger> MakeStandaloneLedger(const LedgerConfig& config,
                                                       const kafka::Properties& properties,
                                                       const Log& log);

// Returns what a DBA runs to make it. It is empty if it is in Kafka.
std::string StandaloneLedgerSql(const LedgerConfig& config);

}  // namespace oncesink
