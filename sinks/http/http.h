#pragma once

#include <memory>

#include "clients/http/transport.h"
#include "idempotency/ledger/standalone_ledger.h"
#include "sinks/sink_type.h"

namespace oncesink::http_sink {

// This sink plans its requests in a ledger before it sends them, so that a repeat is the same
// request.
SinkType Type();

// All that the sink touches.
struct Io {
  std::unique_ptr<StandaloneLedger> ledger;
  std::unique_ptr<http::Transport> transport;
  const Clock& clock;
};

// Returns the same type with other I/O, for tests.
SinkType TypeWith(std::function<Io(const SinkContext&)> connect);

}  // namespace oncesink::http_sink
