#pragma once

#include <map>
#include <string>
#include <vector>

#include "sinks/sink_type.h"
#include "tests/simulation/database.h"

namespace oncesink::simulation {

// A receiver that honours idempotency keys, behind a network that loses and delays.
class Endpoint {
 public:
  // The database holds the sink's ledger, and says whether records are refused.
  Endpoint(Fate& fate, Database& database) : fate_(fate), database_(database) {}

  // The product's HTTP sink, with these further keys of its config.
  SinkConfig SinkFor(Process& process, const std::string& keys);

  std::vector<audit::Effect> effects;
  std::vector<std::string> keys_with_two_bodies;

 private:
  class Network;
  struct Seen {
    std::string body;
    int status = 0;
  };

  int Receive(const std::string& key, const std::string& body);

  Fate& fate_;
  Database& database_;
  std::map<std::string, Seen> seen_;
};

}  // namespace oncesink::simulation
