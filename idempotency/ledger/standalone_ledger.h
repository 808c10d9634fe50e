#pragma once

#include <memory>
#include <string>

#include "base/log.h"
#include "clients/kafka/settings.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink {

// A ledger with a connection of its own, for a sink whose destination cannot hold one.
// Used by one thread at a time, except for Interrupt.
class StandaloneLedger {
 public:
  virtual ~StandaloneLedger() = default;

  virtual Ledger& ledger() = 0;
  // With `thorough`, it also finds what a claim would find anyway.
  virtual absl::Status CheckAccess(bool thorough) = 0;
  // Makes the current call, and every later one, fail soon.
  virtual void Interrupt() = 0;
};

// In Postgres if the config has a URL, and otherwise in the Kafka cluster of `properties`.
std::unique_ptr<StandaloneLedger> MakeStandaloneLedger(const LedgerConfig& config,
                                                       const kafka::Properties& properties,
                                                       const Log& log);

// What a DBA runs to make it. Empty if it is in Kafka.
std::string StandaloneLedgerSql(const LedgerConfig& config);

}  // namespace oncesink
