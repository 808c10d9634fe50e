#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/log.h"
#include "clients/aws/settings.h"
#include "clients/kafka/settings.h"
#include "idempotency/ledger/ledger.h"
#include "record/envelopes/unavailable.h"
#include "record/transform/lineage.h"

namespace oncesink {

// What a sink is told about its connector.
struct SinkContext {
  LedgerConfig ledger;
  Log log;
  std::vector<std::string> id_fields;  // Fields of the value that may be there only for dedup.
  bool value_has_fields = true;
  bool is_replica = false;        // Values are rows of a source table, and keys their primary keys.
  bool keeps_history = false;     // Their deletes come as rows too, and not as tombstones.
  bool bytes_are_hex = false;     // Inside JSON strings.
  UnavailableMarker unavailable;  // The decoder has left it out of the value's own fields only.
  kafka::Properties kafka;        // The source's.
  aws::Settings aws;
  transform::Lineage lineage;
  // Steps may give the records of one topic different ones, so Check is told of none.
  bool topics_vary = false;
  bool topics_come_from_records = false;  // They can make up any number of names.
  // Why the sink must not write to this topic of the source's cluster; empty if it may.
  std::function<std::string(const std::string&)> objection_to_topic = [](const std::string&) {
    return "";
  };
  bool only_checking = false;  // No claim will follow, so Check should find what one would.
};

}  // namespace oncesink
