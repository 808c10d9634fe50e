#pragma once

#include <string>

#include "base/arena.h"
#include "base/status.h"
#include "record/envelopes/unavailable.h"
#include "record/json.h"
#include "record/record.h"
#include "record/selector.h"

namespace oncesink {

// How change events are opened.
struct DebeziumConfig {
  std::string unavailable_value;
  bool ignores_truncates = false;
  bool writes_deletes = false;     // As their last row, and not as tombstones.
  bool passes_markers_on = false;  // With no envelope, for a sink whose receiver may know them.
};

// Opens Debezium's change events. It is thread-safe.
class Debezium {
 public:
  Debezium(DebeziumConfig config, bool bytes_are_hex);

  // Makes the decoded record's value the row. Returns whether it is to be delivered. It fails with
  // bad data, or for an event that needs an operator.
  absl::StatusOr<bool> Open(Record& record, Arena& arena, JsonParser& json) const;

  // A record with no envelope may be an event that a transform has flattened. This leaves out the
  // columns that it lacks. It fails with bad data.
  absl::Status OpenFlattened(Record& record, Arena& arena) const;

 private:
  absl::Status OpenRow(std::string_view op, Record& record, Envelope& envelope, Arena& arena) const;
  void FindDeletedRow(const Value& key, Envelope& envelope, Arena& arena, JsonParser& json) const;

  const DebeziumConfig config_;
  const UnavailableMarker marker_;
  const UnavailableMarker marker_as_in_ids_;
};

// Returns whether Debezium may have made it up, for a NOT NULL column of which the log has no
// value.
bool MayBeFiller(const Value& column);

// Returns whether the record is a row of a snapshot, and the selector picks its place in the
// source's log. That is the place of the whole snapshot, and changes that follow it may have lower
// ones.
bool PicksSnapshotPosition(const Selector& selector, const Record& record);

}  // namespace oncesink
