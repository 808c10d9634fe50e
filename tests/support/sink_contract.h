// The tests that every sink must pass. Instantiate SinkContract with a way to make a SinkRig.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sinks/sink_type.h"
#include "tests/support/testing.h"

namespace oncesink {

// An empty destination, for records such as {"id": "a", "n": 1}. It appends each record's id, so
// that a repeat would show.
class SinkRig {
 public:
  virtual ~SinkRig() = default;

  // A sink with a connection of its own.
  virtual std::unique_ptr<Sink> Connect(const std::string& ledger_name) = 0;
  // In the order in which they were appended.
  virtual std::vector<std::string> Stored() = 0;
  // A value of "n" that only the destination itself refuses.
  virtual std::string RefusedNumber() const = 0;
};

class SinkContract : public testing::TestWithParam<std::function<std::unique_ptr<SinkRig>()>> {};

// For rigs: parses a sink's config, which must be valid.
SinkConfig ParseSinkConfig(const SinkType& type, const std::string& json);
// For rigs: the address in that environment variable, which must be set.
std::string ServiceAddress(const char* variable);
// For rigs: a name that no other test uses.
std::string UniqueName();

}  // namespace oncesink
