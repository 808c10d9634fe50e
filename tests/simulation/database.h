#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sinks/sink_type.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/fate.h"

namespace oncesink::simulation {

struct Staged;

// A server with transactions. It is reached through the public sink API, so the ledger on it and
// the fencing are the product's own.
class Database {
 public:
  // All that a failover may lose. Copy it to take a snapshot.
  struct Contents {
    std::map<std::string, std::string, std::less<>> rows;
    std::vector<audit::Effect> effects;
    std::vector<std::string> ids;  // Of those.
    // Who has last changed each position's token, as seen from outside the ledger's logic.
    std::map<Partition, std::pair<std::string, std::string>> tokens_and_claimers;
    // Since when the ledger has had each topic, unless that is retired.
    std::map<std::string, absl::Duration> topics_since;
    int64_t records_reread = 0;
    int64_t effects_erased = 0;
  };

  explicit Database(Fate& fate) : fate_(fate) {}

  SinkConfig SinkFor(Process& process);
  // Breaks every connection.
  void FailOver(Contents replica);

  Contents contents;
  std::vector<Partition> stale_commits;
  absl::Duration last_claim_at;
  absl::Duration down_until;
  int64_t shared_rows = 0;  // If there are any, each record locks the one that its ID picks.
  bool refuses = true;      // Records whose n is -1.
  bool stages = false;      // Its sinks do.

 private:
  class Connection;

  SinkConfig ConfigFor(Process& process, const std::shared_ptr<Staged>& staged);

  Fate& fate_;
  int64_t failovers_ = 0;
  std::map<int64_t, const Connection*> lock_holders_;
};

// Of a record's "place" field.
audit::Place ParsePlace(std::string_view text);

}  // namespace oncesink::simulation
