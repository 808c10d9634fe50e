#pragma once

#include <oncesink/sink.h>

// Runs one SQL statement for each record, in the transaction that also holds the ledger.
oncesink::sdk::SinkType SqliteSinkType();
