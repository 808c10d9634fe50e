#pragma once

#include <string>
#include <vector>

#include "base/arena.h"
#include "base/status.h"
#include "record/record.h"

namespace oncesink {

struct DebeziumConfig {
  std::string unavailable_value;
  bool ignores_truncates = false;
  bool writes_deletes = false;  // As their last row, and not as tombstones.
};

// Opens Debezium's change events. Thread-safe.
class Debezium {
 public:
  explicit Debezium(DebeziumConfig config);

  // Makes the decoded record's value the row. Returns whether it is to be delivered. Fails with bad
  // data, or for an event that needs an operator.
  absl::StatusOr<bool> Open(Record& record, Arena& arena) const;

 private:
  absl::Status OpenRow(std::string_view op, Record& record, Envelope& envelope, Arena& arena) const;
  bool IsUnavailable(const Value& column) const;

  const DebeziumConfig config_;
  // The marker as it looks in columns of other types, as JSON.
  std::vector<std::string> disguises_;
};

}  // namespace oncesink
