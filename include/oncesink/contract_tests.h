// The tests that every sink must pass, for a sink of your own.
#pragma once

#include "oncesink/sink.h"

namespace oncesink::sdk {

// An empty store, for records such as {"id": "a", "n": 1}. The sink must append each record's id,
// so that a repeat would show, and reject a record whose n is -1.
struct Scratch {
  Settings settings;
  std::function<std::vector<std::string>()> stored_ids;  // In the order of their appending.
};

// Calls `make_scratch` for each test. Takes GoogleTest's flags, and returns the exit status.
ONCESINK_EXPORT int RunContractTests(int argc, char** argv, const SinkType& type,
                                     const std::function<Scratch()>& make_scratch);

}  // namespace oncesink::sdk
